"""A run's results as Markdown tables and as a chart."""

import re
import statistics
from pathlib import Path
from typing import Any

Results = dict[str, Any]


def best_peer(row: Results) -> tuple[str, float] | None:
    right = [(name, ms) for name, ms in row["peers"].items() if name not in row["wrong"]]
    return min(right, key=lambda peer: peer[1], default=None)


def speed(row: Results) -> float | None:
    """Kern's speed as a multiple of the best peer's."""
    peer = best_peer(row)
    return peer and peer[1] / row["ms"]


def line(name: str, row: Results, copy_speed: float) -> str:
    peer = best_peer(row)
    share = "" if name == "matmul" else f"{row['bytes'] / row['ms'] * 1e3 / copy_speed:.0%}"
    cells = [
        name + "".join(f" ({who} is WRONG)" for who in row["wrong"]),
        " x ".join(map(str, row["shape"])),
        f"{row['ms']:.3f}",
        *((peer[0], f"{peer[1]:.3f}", f"**{speed(row):.2f}**") if peer else ("", "", "")),
        share,
        f"{row['ms'] / row['unchecked_ms'] - 1:+.1%}" if row["unchecked_ms"] else "",
        f"{row['ragged_ms'] / row['ms'] - 1:+.1%}" if row["ragged_ms"] else "",
    ]
    return f"| {' | '.join(cells)} |"


HEAD = (
    "| workload | size | Kern ms | best peer | its ms | Kern's speed | of a copy's speed | checks cost | ragged costs |"
)
RULE = "|---|---|--:|---|--:|--:|--:|--:|--:|"
GROUPS = {
    "core": "The twelve workloads",
    "extra": "The other copy algorithms, and the matrix product",
    "odd": "Rows of an odd length",
    "plain": "Plainly written kernels",
    "further": "Further plain kernels",
    "fresh": "Plain kernels that guided no pass",
}


def summary(rows: dict[str, Results]) -> list[str]:
    """The mean and the least of a group's speeds, and what each byte costs in its largest rows."""
    parts, costs = [], {name: row["ms"] / row["bytes"] for name, row in rows.items()}
    if speeds := {name: ratio for name, row in rows.items() if (ratio := speed(row))}:
        mean, least = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.__getitem__)
        parts.append(
            f"The geometric mean of these {len(speeds)} is **{mean:.2f}**, and the least is {speeds[least]:.2f} (`{least}`)."
        )
    lines = [
        f"- A byte of `{name}` takes {costs[name] / costs[row['baseline']]:.2f} times as long as one of `{row['baseline']}`."
        for name, row in rows.items()
        if row.get("baseline") in rows
    ]
    return [*parts, "\n".join(lines)] if lines else parts


def tables(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    parts = [f"On an {results['card']}, where a plain copy moves {results['copy_speed'] / 1e12:.2f} TB/s. {versions}."]
    for group, title in GROUPS.items():
        rows = {name: row for name, row in results["rows"].items() if row["group"] == group}
        if rows:
            lines = [line(name, row, results["copy_speed"]) for name, row in rows.items()]
            parts += [f"### {title}", "\n".join([HEAD, RULE, *lines])]
        if group in ("core", "plain", "further", "fresh"):
            parts += summary(rows)
    if results.get("failed"):
        parts.append(f"These rows failed, and are in no mean: {', '.join(results['failed'])}.")
    overheads = [("compile", "From source to the first result of saxpy", "ms"), ("launch", "A small launch", "µs")]
    measured = [(results[key], what, unit) for key, what, unit in overheads if key in results]
    if measured:
        parts.append("### Overheads")
        lines = [
            f"- {what}: " + ", ".join(f"{who} {t:.1f} {unit}" for who, t in times.items()) + "."
            for times, what, unit in measured
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def chart(results: Results) -> str:
    """One bar for each row, against a line at the best peer's speed. Bars end at four times that."""
    bars = [(name, ratio) for name, row in results["rows"].items() if (ratio := speed(row))]
    left, step = 170, 20
    # A few far wins would leave the other bars too short to compare.
    longest = min(max([1.2, *(ratio for _, ratio in bars)]), 4)
    scale, height = 440 / longest, 50 + step * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-size="14">Speed as a multiple of the best peer\'s, on an {results["card"]}</text>',
    ]
    for i, (name, ratio) in enumerate(bars):
        y, colour = 36 + step * i, "#2b6cb0" if ratio >= 0.97 else "#c05621"
        parts += [
            f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{min(ratio, longest) * scale:.1f}" height="14" fill="{colour}"/>',
            f'<text x="{left + min(max(ratio, 1), longest) * scale + 5:.1f}" y="{y + 11}">{ratio:.2f}</text>',
        ]
    return "\n".join([*parts, f'<path d="M{left + scale:.1f} 30V{height - 12}" stroke="black"/>', "</svg>\n"])


def publish(results: Results, page: Path) -> None:
    """Replaces the tables of a page, and the chart beside it."""
    marked = re.compile(r"(<!-- results -->\n).*(<!-- end of results -->)", re.DOTALL)
    page.write_text(marked.sub(lambda marks: f"{marks[1]}{tables(results)}\n{marks[2]}", page.read_text()))
    page.with_suffix(".svg").write_text(chart(results))
