"""Probe families for ops that move data."""

import math

import numpy as np
from probe_families import ANY, FLOAT, NUMBER, REAL, family
from probe_graph import Graph


def moved(g: Graph, shape: list[int]) -> str:
    g.keeps_encoding = True
    return g.input(shape)


@family("Reshape", ANY, 3)
def reshape(g: Graph, op: str) -> str:
    shape, rank = g.shape(least=1), g.rank(1)
    dims = [1] * rank
    for d in shape:
        dims[g.rng.randrange(rank)] *= d
    return g.node(op, moved(g, shape), g.setting(dims))


@family("Flatten Squeeze Unsqueeze", ANY)
def regroup(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    axis = g.axis(shape)
    if op == "Flatten":
        return g.node(op, moved(g, shape), axis=axis)
    if op == "Squeeze":
        shape[axis] = 1
    return g.node(op, moved(g, shape), g.setting([axis]))


@family("Transpose", ANY, 4)
def transpose(g: Graph, op: str) -> str:
    shape = g.shape(least=2)
    return g.node(op, moved(g, shape), perm=g.rng.sample(range(len(shape)), len(shape)))


@family("Concat", ANY, 3)
def concat(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    axis, parts = g.axis(shape), [moved(g, shape)]
    for _ in range(g.pick(0, 1, 1, 1, 2, 3)):
        shape[axis] = g.pick(1, 2, 3, 4) if g.quantized or g.chance(0.93) else 0
        parts.append(g.operand(shape, -2, 3, constant=0.2))
    return g.node(op, *parts, axis=axis)


@family("Split", ANY, 3)
def split(g: Graph, op: str) -> list[str]:
    shape, sizes = g.shape(least=1), [g.pick(1, 2, 3) for _ in range(g.pick(2, 2, 3))]
    axis = g.axis(shape)
    shape[axis] = sum(sizes)
    if g.chance(0.3):
        return g.nodes_out(op, len(sizes), moved(g, shape), axis=axis, num_outputs=len(sizes))
    return g.nodes_out(op, len(sizes), moved(g, shape), g.setting(sizes), axis=axis)


@family("Slice", ANY, 6)
def slice_(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    axes = sorted({g.axis(shape) % len(shape) for _ in range(g.pick(1, 1, 2))})
    steps = [g.pick(1, 1, 1, 2, 2, 3, -1, -2) for _ in axes]
    starts = [
        g.rng.randrange(shape[a]) // 2 if s > 0 else -1 for a, s in zip(axes, steps, strict=True)
    ]
    ends = [
        g.pick(shape[a], 2**31, b + 1) if s > 0 else -99
        for a, b, s in zip(axes, starts, steps, strict=True)
    ]
    return g.node(
        op,
        moved(g, shape),
        g.setting(starts),
        g.constant(ends),
        g.constant(axes),
        g.constant(steps),
    )


@family("Expand Tile", ANY, 3)
def repeat(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    if op == "Expand":
        return g.node(
            op, moved(g, [d if g.chance(0.6) else 1 for d in g.broadcast(shape)]), g.setting(shape)
        )
    return g.node(op, moved(g, shape), g.setting([g.pick(1, 1, 2, 3) for _ in shape]))


@family("Pad", ANY, 8)
def pad(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    mode = g.pick("constant", "constant", "constant", "reflect", "reflect", "edge", "edge", "wrap")
    last = g.pick(1, 2, 2, len(shape))
    pads = [
        min(g.pick(0, 1, 1, 2), d - (mode != "constant")) * (i >= len(shape) - last)
        for _ in "ab"
        for i, d in enumerate(shape)
    ]
    if shape[-1] > 2 and g.chance(0.1):
        pads[-1] = -1
    x, value = (
        moved(g, shape),
        g.scalar(g.pick(0, 1, 2)) if mode == "constant" and g.chance(0.5) else "",
    )
    if g.chance(0.08):
        return g.node(
            op, x, g.constant([pads[len(shape) - 1], pads[-1]]), value, g.constant([-1]), mode=mode
        )
    return g.node(op, x, g.setting(pads), *filter(None, [value]), mode=mode)


@family("Gather", ANY, 5)
def gather(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    axis = g.axis(shape)
    g.keeps_encoding = True
    if g.chance(0.25):
        positions = (g.random(g.shape(g.pick(1, 2))[:1] + [2]) * shape[axis]).astype(np.int64)
        return g.node(op, g.weight(shape, -3, 3), g.feed(positions), axis=axis)
    return g.node(
        op,
        g.input(shape),
        g.indices([min(d, 4) for d in g.shape(g.pick(0, 1, 1, 2))], shape[axis]),
        axis=axis,
    )


@family("GatherElements ScatterElements", ANY, 3)
def elements(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    axis, x, part = g.axis(shape), moved(g, shape), list(shape)
    part[axis] = 1 if op == "ScatterElements" else g.pick(1, 2, shape[axis])
    if g.chance(0.15):
        part[0] = 1
    if op == "GatherElements":
        return g.node(op, x, g.indices(part, shape[axis]), axis=axis)
    reduction = g.pick(None, None, None, "add", "mul", "max", "min")
    g.keeps_encoding = reduction is None
    return g.node(
        op, x, g.indices(part, shape[axis]), g.input(part), axis=axis, reduction=reduction
    )


@family("GatherND ScatterND", ANY, 3)
def by_tuples(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    batch = int(op == "GatherND" and len(shape) > 1 and g.chance(0.25))
    depth = g.rng.randint(1, min(3, len(shape) - batch))
    space = shape[batch : batch + depth]
    chosen = g.rng.sample(range(math.prod(space)), min(math.prod(space), g.pick(1, 2, 4)))
    tuples = np.stack(np.unravel_index(chosen, space), -1)
    if batch or g.chance(0.3):
        tuples = np.stack([tuples] * (shape[0] if batch else 1))
    if g.chance(0.1):
        tuples = tuples - np.array(space)
    x, positions = moved(g, shape), g.constant(tuples) if g.chance(0.5) else g.feed(tuples)
    if op == "GatherND":
        return g.node(op, x, positions, batch_dims=batch)
    reduction = g.pick(None, None, None, "add", "mul", "max", "min")
    g.keeps_encoding = reduction is None
    return g.node(
        op, x, positions, g.input([*tuples.shape[:-1], *shape[depth:]]), reduction=reduction
    )


@family("DepthToSpace SpaceToDepth", NUMBER, 2)
def blocks(g: Graph, op: str) -> str:
    n, c, h, w, size = (
        g.pick(1, 1, 2),
        g.pick(1, 2, 4),
        g.pick(1, 2, 4),
        g.pick(2, 3),
        g.pick(2, 2, 3),
    )
    if op == "SpaceToDepth":
        return g.node(op, moved(g, [n, c, h * size, w * size]), blocksize=size)
    return g.node(
        op, moved(g, [n, c * size * size, h, w]), blocksize=size, mode=g.pick("DCR", "CRD")
    )


@family("Resize", REAL | {"u8": 2, "i32": 2}, 14)
def resize(g: Graph, op: str) -> str:
    space = [
        g.pick(2, 3, 4, 5, 8)
        for _ in range(g.fixed_rank - 2 if g.fixed_rank else g.pick(0, 1, 2, 2, 2, 2, 2, 2, 2, 3))
    ]
    shape = [g.pick(1, 1, 2), g.pick(1, 3, 8), *space]
    factor = g.pick(2, 2, 2, 3, 4, 0.5, 1.5, 1.75, None)
    factors = [1, 1 if space and g.chance(0.95) else 2] + [
        factor or g.pick(1, 2, 0.75, 2.5) for _ in space
    ]
    mode = g.pick("nearest", "nearest", "nearest", "linear", "linear", "cubic")
    rounding = (
        g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "floor", "ceil")
        if mode == "nearest"
        else None
    )
    mapping = g.pick(
        *["half_pixel", "asymmetric", "align_corners"] * 3,
        *["pytorch_half_pixel"] * 2,
        "half_pixel_symmetric",
    )
    if g.chance(0.5):
        how = ["", g.constant(factors, "float32")]
    else:
        how = ["", "", g.setting([max(1, int(d * f)) for d, f in zip(shape, factors, strict=True)])]
    return g.node(
        op,
        moved(g, shape),
        *how,
        mode=mode,
        nearest_mode=rounding,
        coordinate_transformation_mode=mapping,
        antialias=1 if mode != "nearest" and g.chance(0.08) else None,
        cubic_coeff_a=-0.5 if mode == "cubic" and g.chance(0.3) else None,
        exclude_outside=1 if mode == "cubic" and g.chance(0.15) else None,
    )


@family("GridSample", REAL, 2)
def grid_sample(g: Graph, op: str) -> str:
    space = g.pick(2, 2, 2, 3)
    x, grid = g.input([1, g.pick(1, 3), *[4] * space]), g.input([1, *[3] * space, space], -1.1, 1.1)
    mode, padding = (
        g.pick("linear", "linear", "nearest", "cubic"),
        g.pick("zeros", "border", "reflection"),
    )
    return g.node(op, x, grid, mode=mode, padding_mode=padding, align_corners=g.pick(0, 1))


@family("Trilu", FLOAT | {"i64": 8, "bool": 8})
def triangle(g: Graph, op: str) -> str:
    return g.node(op, g.input(g.shape(least=2)), g.constant(g.pick(0, 1, -1)), upper=g.pick(0, 1))


@family("OneHot", {"f32": 4, "i64": 1, "i32": 1})
def one_hot(g: Graph, op: str) -> str:
    positions = (g.random(g.shape(g.pick(1, 1, 2, 3, 4))) * 5).astype(
        g.pick("int64", "int64", "int32")
    )
    return g.node(
        op, g.feed(positions), g.constant(5), g.constant([0, 1], g.dtype), axis=g.pick(-1, -1, 0)
    )


@family("NonZero", {"f32": 2, "bool": 2, "i32": 1, "u8": 1})
def non_zero(g: Graph, op: str) -> str:
    g.static = False
    return g.node(op, g.input(g.shape(least=1)))


@family("Shape Size EyeLike ReverseSequence Det", {"f32": 4, "i32": 1})
def rare(g: Graph, op: str) -> str:
    x = g.input([3, 3])
    return g.node(op, x, g.constant([1, 2, 3])) if op == "ReverseSequence" else g.node(op, x)


@family("Empty", {"f32": 4, "i32": 1})
def empty(g: Graph, _: str) -> str:
    return g.node(g.pick("Abs", "Transpose"), g.input(g.pick([0], [2, 0], [1, 0, 4])))
