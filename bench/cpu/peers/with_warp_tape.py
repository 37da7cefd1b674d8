"""The springs of `bench/kernels/gradients.kern`, and their gradient by Warp's tape."""

from collections.abc import Callable
from typing import Any

import warp as wp

Array = Any


@wp.kernel
def pull(x: wp.array[wp.vec3], ends: wp.array[wp.vec2i], rest: wp.array[float], force: wp.array[wp.vec3]):
    a, b = ends[wp.tid()][0], ends[wp.tid()][1]
    d = x[b] - x[a]
    stretched = wp.sqrt(wp.dot(d, d))
    f = d * (50.0 * (stretched - rest[wp.tid()]) / stretched)
    wp.atomic_add(force, a, f)
    wp.atomic_sub(force, b, f)


@wp.kernel
def advance(
    force: wp.array[wp.vec3], x: wp.array[wp.vec3], v: wp.array[wp.vec3], x1: wp.array[wp.vec3], v1: wp.array[wp.vec3]
):
    speed = 0.99 * v[wp.tid()] + 0.01 * force[wp.tid()]
    v1[wp.tid()] = speed
    x1[wp.tid()] = x[wp.tid()] + 0.01 * speed


def taped(start: Array, ends: Array, rest: Array, steps: int, flowing: Array) -> Callable[[], list[Array]]:
    """Warp may not overwrite an array, so each step has its own. They are made once, outside the timing."""
    wp.set_device("cpu")
    xs, vs, forces = (
        [wp.zeros(len(start), dtype=wp.vec3, requires_grad=True) for _ in range(steps + 1)] for _ in range(3)
    )
    xs[0].assign(start)
    pairs, lengths = wp.array(ends, dtype=wp.vec2i), wp.array(rest, requires_grad=True)

    def run() -> list[Array]:
        with wp.Tape() as tape:
            for step in range(steps):
                forces[step].zero_()
                wp.launch(pull, len(ends), [xs[step], pairs, lengths], [forces[step]])
                wp.launch(advance, len(start), [forces[step], xs[step], vs[step]], [xs[step + 1], vs[step + 1]])
        tape.backward(grads={xs[-1]: wp.array(flowing, dtype=wp.vec3)})
        gradients = [xs[0].grad.numpy().copy(), lengths.grad.numpy().copy()]
        tape.zero()
        return gradients

    return run
