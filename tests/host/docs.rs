//! The manual's code blocks and links.
//!
//! | a fence of | must |
//! |---|---|
//! | `kern` | be a module without errors; if its first line is `// NAME.kern`, later blocks see it as that file |
//! | `kern body` | be the statements of a block-form kernel, with `coop`, `fast` and `random` in scope, and run without a fault |
//! | `kern error` | be a module with an error |
//! | `console tested` | print what it shows after each `$ `, where `...` stands for any text |

use std::path::{Path, PathBuf};

use crate::support::{Folder, ROOT};

struct Block {
    line: usize,
    fence: String,
    text: String,
}

fn pages() -> Vec<PathBuf> {
    let folders = [Path::new(ROOT).to_owned(), Path::new(ROOT).join("docs")];
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A page's blocks, and its other text.
fn split(page: &Path) -> (Vec<Block>, String) {
    let (mut blocks, mut prose, mut open) = (Vec::new(), String::new(), None::<Block>);
    for (index, line) in std::fs::read_to_string(page).unwrap().lines().enumerate() {
        match (line.trim_start().strip_prefix("```"), &mut open) {
            (Some(fence), None) => open = Some(Block { line: index + 1, fence: fence.to_owned(), text: String::new() }),
            (Some(_), Some(_)) => blocks.extend(open.take()),
            (None, Some(block)) => block.text += &format!("{line}\n"),
            (None, None) => prose += &format!("{line}\n"),
        }
    }
    (blocks, prose)
}

fn matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else { return shown == printed };
    printed
        .strip_prefix(start)
        .is_some_and(|text| (0..=text.len()).any(|at| text.get(at..).is_some_and(|end| matches(rest, end))))
}

fn problems(block: &Block, folder: &Folder) -> Vec<String> {
    let check = |text: &str| {
        let name = text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("// "))
            .filter(|name| name.ends_with(".kern") && !name.contains(' '));
        let name = name.unwrap_or("example.kern");
        folder.write(name, text);
        kern::load(folder.path(name)).err().map(|error| error.to_string())
    };
    let session = |step: &str| {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let printed = folder.sh(&format!("exec 2>&1; {command}")).out;
        let printed: Vec<_> =
            printed.lines().filter(|line| !line.starts_with("note: running on")).map(str::trim_end).collect();
        let printed = printed.join("\n");
        (!matches(shown.trim_end(), printed.trim_end())).then(|| format!("`{command}` prints:\n{printed}"))
    };
    match &*block.fence {
        "kern" => Vec::from_iter(check(&block.text)),
        "kern body" => {
            let head = "use coop; use fast; use random; kernel body() grid(1) block(64) {";
            let run = || session("kern run example.kern --backend sanitize > /dev/null 2> log || cat log");
            Vec::from_iter(check(&format!("{head}\n{}}}", block.text)).or_else(run))
        }
        "kern error" => Vec::from_iter(check(&block.text).is_none().then(|| "it has no error".to_owned())),
        "console tested" => format!("\n{}", block.text).split("\n$ ").skip(1).filter_map(session).collect(),
        // The tests of the explanations compile these.
        "kern,wrong" | "kern,mended" => Vec::new(),
        fence if fence.starts_with("kern") => vec![format!("unknown fence `{fence}`")],
        _ => Vec::new(),
    }
}

#[test]
fn code_blocks_do_what_they_show() {
    let (mut report, mut checked) = (String::new(), 0);
    for page in pages() {
        let folder = Folder::with(&[]);
        folder.sh(&format!("cp -R '{ROOT}/examples' .")).exits(0);
        for block in split(&page).0 {
            checked += usize::from(block.fence.starts_with("kern"));
            report.extend(
                problems(&block, &folder)
                    .iter()
                    .map(|problem| format!("{}:{}: {problem}\n\n", page.display(), block.line)),
            );
        }
    }
    assert!(checked > 0 && report.is_empty(), "{report}");
}

/// The names by which links reach a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || "-_ ".contains(c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    split(page).1.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn links_lead_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let prose: String = split(&page).1.split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        let is_broken = |target: &&str| {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = path.exists() && (heading.is_empty() || anchors(&path).iter().any(|name| name == heading));
            !is_found && !target.contains("://")
        };
        broken.extend(targets.filter(is_broken).map(|target| format!("{}: {target}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let names = pages().into_iter().map(|page| page.strip_prefix(ROOT).unwrap().display().to_string());
    let missing: Vec<_> =
        names.filter(|name| name.starts_with("docs/") && !readme.contains(&format!("]({name}"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_page_for_registries_has_no_link_into_the_clone() {
    let read = |name: &str| std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap();
    assert!(["Cargo.toml", "pyproject.toml"].iter().all(|name| read(name).contains("readme = \"PACKAGE.md\"")));
    assert!(read("PACKAGE.md").split("](").skip(1).all(|target| target.starts_with("https://")));
}
