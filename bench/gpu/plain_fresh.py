"""Plain kernels that guided no pass: their data, their expected results, and their peers."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import Case, Tensor, bf16, like, normal, plain

fresh = partial(plain, group="fresh")


def focal_loss(m: int, n: int) -> Case:
    def function(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
        is_right = labels[:, None] == torch.arange(n, device=logits.device)
        margin = torch.where(is_right, logits, -logits)
        return torch.where(is_right, alpha, 1 - alpha) * (-margin).sigmoid() ** 2 * -F.logsigmoid(margin)

    return like(function, 1e-5, normal(m, n), torch.randint(n, (m,), dtype=torch.int32), 0.25)


def hues(images: int, pixels: int) -> Case:
    def function(x: Tensor) -> Tensor:
        r, g, b = x.unbind(1)
        value = r.maximum(g).maximum(b)
        spread = (value - r.minimum(g).minimum(b)).clamp_min(1e-8)
        others = torch.where(value == g, 2 + (b - r) / spread, 4 + (r - g) / spread)
        return torch.stack(
            [torch.where(value == r, (g - b) / spread, others), spread / value.clamp_min(1e-8), value], 1
        )

    return like(function, 1e-5, torch.rand(images, 3, pixels))


def face_normals(side: int) -> Case:
    def function(vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = (vertices[faces[:, k]] for k in range(3))
        across = (b - a).cross(c - a, 1)
        length = across.square().sum(1).sqrt()
        return across / length[:, None], 0.5 * length

    # A bumpy sheet, with two triangles in each cell.
    numbers = torch.arange(side * side, dtype=torch.int32)
    vertices = torch.stack([numbers % side, numbers // side, 0 * numbers], 1) + 0.3 * torch.rand(side * side, 3)
    corners = numbers.view(side, side)[:-1, :-1].reshape(-1, 1)
    faces = corners + torch.tensor([0, 1, side, 1, side + 1, side], dtype=torch.int32)
    return like(function, 1e-4, vertices, faces.view(-1, 3))


def decay_state(heads: int, k: int, v: int) -> Case:
    def function(state: Tensor, gates: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return gates.exp()[..., None] * state + keys.float()[..., None] * values.float()[:, None]

    state = normal(heads, k, v)
    return like(function, 1e-5, state, -torch.rand(heads, k), bf16(heads, k), bf16(heads, v), changes=(state,))


def timesteps(n: int, half: int) -> Case:
    def function(times: Tensor, half: int) -> Tensor:
        angles = times[:, None] * (-9.2103405 * torch.arange(half, device=times.device) / half).exp()
        return torch.cat([angles.cos(), angles.sin()], 1)

    return like(function, 1e-3, 1000 * torch.rand(n), half)


def ray_spheres(n: int, count: int) -> Case:
    def function(rays: Tensor, spheres: Tensor) -> Tensor:
        along = sum(rays[:, k, None] * spheres[:, k] for k in range(3))
        depth = along * along - sum(spheres[:, k] ** 2 for k in range(3)) + spheres[:, 3] ** 2
        return torch.where((depth > 0) & (along > 0), along - depth.sqrt(), 100).amin(1)

    # Small integers keep the test for a hit exact, so that no contender rounds a grazing ray the other way.
    spheres = torch.cat([torch.randint(-20, 21, (count, 3)), torch.randint(1, 4, (count, 1))], 1).float()
    return like(function, 1e-5, (F.normalize(normal(n, 3)) * 64).round() / 64, spheres)


ROWS = [
    fresh(focal_loss, (1 << 19, 80), (7, 20)),
    fresh(hues, (32, 1 << 19), (2, 101)),
    fresh(face_normals, (2049,), (9,)),
    fresh(decay_state, (4096, 128, 128), (3, 5, 12)),
    fresh(timesteps, (1 << 17, 160), (9, 12)),
    fresh(ray_spheres, (1 << 22, 64), (1001, 30)),
]
