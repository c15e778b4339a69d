"""Reshapes, reorderings, broadcasts, padding, joins and splits."""

import numpy as np
from models.cases import Input, integers, uniform
from models.expressions import Expressions

cases = Expressions()
add, add_numpy, add_old_numpy = cases.operator, cases.expression, cases.old_expression
IMAGE, ROWS, SEQUENCE, VECTOR = ("N", 6, "H", "W"), ("N", 6), ("N", "T", 6), ("T",)
DTYPES = ("int32", "int64", "uint8", "int8", "float16", "float64")

for shape in (
    (-1,),
    (0, -1),
    (-1, 3, 2),
    (0, 0, -1),
    (0, -1, 0, 0),
    (-2,),
    (0, -2, 1),
    (-3, -2),
    (0, -3, 0),
    (-3, -3),
    (0, -4, 2, -1, -2),
    (0, -4, -1, 2, 0, 0),
    (-4, 1, -1, -2),
):
    add("Reshape", IMAGE, shape=shape)
add("Reshape", IMAGE, shape=(-1, 0), reverse=True)
add("Reshape", SEQUENCE, shape=(-2, 2, -1, -4), reverse=True)
add("Reshape", IMAGE, shape=(0, -3, 0), options={"version": 2})
# MXNet puts the inferred extent at the position of its code, which a split has shifted.
add("Reshape", SEQUENCE, shape=(-4, 1, -1, -1), options={"expected": lambda x0: x0.reshape(1, len(x0), -1)})
add("Reshape", IMAGE, target_shape=(0, 3))
add("Reshape", IMAGE, target_shape=(7, 2, 0), keep_highest=True)
add("reshape_like", SEQUENCE, ("T", 2, "N", 3))
add("reshape_like", SEQUENCE, (5, 2, 3), lhs_begin=-1, rhs_begin=1)
add("reshape_like", SEQUENCE, ("T", "N", 4), lhs_begin=0, lhs_end=2, rhs_end=-1)
for shape in (IMAGE, ROWS, VECTOR):
    add("Flatten", shape)
add("identity", IMAGE)
add("_identity_with_attr_like_rhs", ROWS, ROWS)
add("cast_storage", ROWS, stype="row_sparse")

for axis in (0, 2, -1):
    add("expand_dims", IMAGE, axis=axis)
add("squeeze", ("N", 1, "T", 1), axis=(-1, 1))
add("squeeze", ("N", 1, "T", 1), options={"needs_fixed": "a squeeze with no axis"})
add("squeeze", (1, 1))
add("transpose", IMAGE)
add("transpose", IMAGE, axes=(0, 2, 3, 1))
add("SwapAxis", IMAGE, dim1=0, dim2=2)
add("SwapAxis", IMAGE, dim1=-1, dim2=1)
add("reverse", IMAGE, axis=2)
add("reverse", IMAGE, axis=(0, 3))
for dtype in ("float32", "int32"):
    add("depth_to_space", integers(("N", 12, "H", "W"), 0, 99, dtype), block_size=2)
    add("space_to_depth", integers(("N", 2, "H", 6), 0, 99, dtype), block_size=3)

add("broadcast_to", ("N", 1, 1, 4), shape=(0, 3, 2, 4))
add("broadcast_axis", ("N", 1, "T", 1), axis=(1, 3), size=(2, 3))
add("broadcast_axis", ("N", 1), axis=1, size=4)
add("broadcast_like", (1, 6, "H", 1), IMAGE)
add("broadcast_like", ("N", 1, 1), IMAGE, lhs_axes=(1, -1), rhs_axes=(-1, 2))
cases.symbol(
    "broadcast_like of an open extent that is 1 at first",
    lambda s, x, y: s.broadcast_like(x, y),
    x=("R", 6),
    y=ROWS,
    sizes=({"R": 1, "N": 2}, {"R": 3, "N": 3}, {"R": 1, "N": 4}),
)
for reps in ((2,), (2, 1, 3), (2, 1, 1, 2), (1, 1)):
    add("tile", SEQUENCE, reps=reps)
for axis in (None, 0, 1, -1):
    add("repeat", SEQUENCE, repeats=3, axis=axis)

for mode in ("constant", "edge", "reflect"):
    add("Pad", IMAGE, mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0))
    add("Pad", ("N", 2, "D", "H", "W"), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0, 0, 4), constant_value=1.5)
add("Pad", IMAGE, mode="edge", pad_width=(0,) * 8)
for pool_type, pad in (("max", 0), ("max", 1), ("avg", 0), ("avg", 1)):
    cases.symbol(
        f"{pool_type} pooling with pad {pad} counts the zeros of a Pad",
        lambda s, x, pool_type=pool_type, pad=pad: s.Pooling(
            s.Pad(x, mode="constant", pad_width=(0, 0, 0, 0, 1, 1, 1, 1)),
            kernel=(3, 3),
            pad=(pad, pad),
            pool_type=pool_type,
            count_include_pad=False,
        ),
        data=uniform(IMAGE, -2, -1),
    )

add("Concat", IMAGE, ("N", 2, "H", "W"), IMAGE)
add("Concat", SEQUENCE, ("R", "T", 6), dim=0)
add("Concat", SEQUENCE, ("N", "R", 6), dim=-2)
add("Concat", ROWS)
add("_rnn_param_concat", VECTOR, (3,), dim=0)
for axis in (0, 1, -1):
    add("stack", ROWS, ROWS, ROWS, axis=axis)
add("SliceChannel", IMAGE, num_outputs=3)
add("SliceChannel", IMAGE, num_outputs=1)
add("SliceChannel", IMAGE, num_outputs=3, axis=-2)
add("SliceChannel", SEQUENCE, num_outputs=6, axis=2, squeeze_axis=True)
for where, squeeze_axis in ((3, False), ((1, 4), False), (6, True)):
    cases.symbol(
        f"split_v2 at {where}",
        lambda s, x, where=where, squeeze_axis=squeeze_axis: s.split_v2(x, where, 1, squeeze_axis),
        data=IMAGE,
    )

PIXELS = integers(("H", "W", 3), 0, 256, "uint8")
add("to_tensor", PIXELS)
add("to_tensor", integers(("N", "H", "W", 3), 0, 256, "uint8"))
add("normalize", (3, "H", "W"), mean=(0.1, 0.2, 0.3), std=(2, 3, 4))
add("normalize", ("N", 3, "H", "W"), mean=0.5, std=(2, 3, 4))
for data in (PIXELS, Input(("N", "H", "W", 1))):
    cases.symbol(f"image crop {data.shape}", lambda s, x: s.image.crop(x, x=1, y=2, width=5, height=3), data=data)
for interp in range(5):
    for size, keep_ratio in (((7, 5), False), (20, False), (6, True)):
        cases.symbol(
            f"image resize {size} {keep_ratio} {interp}",
            lambda s, x, parameters=(size, keep_ratio, interp): s.image.resize(x, *parameters),
            data=Input(("N", "H", "W", 3)) if interp else PIXELS,
            needs_fixed="keep_ratio" if keep_ratio else "area or Lanczos" * (interp > 2),
        )
for operator, axis in (("flip_left_right", 1), ("flip_top_bottom", 0)):
    add(operator, integers((4, 6, 3), 0, 256, "uint8"))
    # MXNet leaves the middle line of an odd extent unwritten.
    add(operator, PIXELS, options={"expected": lambda x0, axis=axis: np.flip(x0, axis)})


for dtype in DTYPES:
    cases.symbol(
        f"rearranging {dtype}",
        lambda s, x: [
            s.Concat(*s.split(s.tile(s.transpose(x), (1, 1, 2)), 2, axis=0)),
            s.reverse(s.repeat(x, 2, 0), 1),
            s.stack(x, x),
            s.broadcast_axis(s.expand_dims(x, 1), 1, 2),
        ],
        data=integers(SEQUENCE, 0, 99, dtype),
    )
add_numpy("np.concatenate([x, x], 2)", integers(SEQUENCE, 0, 2, "bool"))
add_numpy("np.broadcast_to(x, (2, -2, 3))", integers(("N", 1), 0, 2, "bool"))
add_numpy("np.broadcast_to(x, (-2, 0))", ("N", 1))
add_numpy("np.concatenate([x, y], 1)", ROWS, y=("N", 0))

for expression in (
    "x.reshape(-1, 3)",
    "x.reshape(-2, -1)",
    "x.flatten()",
    "x.copy()",
    "np.copy(x)",
    "npx.reshape(x, (-5, -4))",
    "npx.reshape(x, (-2, -6, -1, 2, -4))",
    "npx.reshape(x, (-1, -5), reverse=True)",
    "npx.reshape(np.expand_dims(x, 1), (-2, -3, -1))",
    "npx.batch_flatten(x)",
    "np.transpose(x, (0, -1, 1, 2))",
    "np.swapaxes(x, 1, 3)",
    "np.moveaxis(x, (0, 1), (-1, 0))",
    "np.rollaxis(x, 3, 1)",
    "np.rollaxis(x, 0, -1)",
    "np.flip(x)",
    "np.flip(x, (1, -1))",
    *(f"np.rot90(x, {k}, (3, 1))" for k in (0, 1, 2, -1)),
    "np.roll(x, 7)",
    "np.roll(x, (-2, 10), (2, 3))",
    "np.roll(x, 6, (1, 0))",
    "np.broadcast_to(x, (2, -2, 6, -2, -2))",
    "np.tile(x, (2, 1))",
    "np.repeat(x, 2)",
    "np.repeat(x, 2, 2)",
    "np.repeat(x, [1, 0, 2, 3, 1, 1], 1)",
    "np.concatenate([x, x], None)",
    "np.stack([x, x], -1)",
    "np.split(x, 2, 1)",
    "np.split(x, [2, 2, 5], 2)",
    "np.array_split(x, 5, 3)",
    "np.hsplit(x, [1, 3])",
    "np.dsplit(x, 3)",
):
    add_numpy(expression, x=IMAGE)
add_numpy("x.T", ROWS)
add_numpy("np.squeeze(x)", (1, 1))
add_numpy("np.squeeze(x, 1)", ("N", 1))
add_numpy("x.reshape(())", (1,))
add_numpy("np.hsplit(x, 2)", (6,))
for shape in (VECTOR, ROWS, SEQUENCE):
    for join in ("vstack", "hstack", "dstack", "column_stack"):
        add_numpy(f"np.{join}([x, y])", shape, y=shape)
    add_numpy("[np.atleast_1d(x), np.atleast_2d(x), *np.atleast_3d(x, y)]", shape, y=VECTOR)
for mode in ("constant", "edge", "reflect", "symmetric", "maximum", "minimum"):
    add_numpy(f"np.pad(x, ((1, 0), (2, 3), (0, 0)), '{mode}')", SEQUENCE)
    add_numpy(f"np.pad(x, (2, 3), '{mode}')", integers(VECTOR, -9, 9, "int32"))
for mode in ("reflect", "symmetric"):
    # MXNet mirrors only once, and fills the rest with other elements than NumPy does.
    add_numpy(
        f"np.pad(x, ((0, 0), (13, 15)), '{mode}')",
        ("N", "T"),
        expected=lambda x, mode=mode: np.pad(x, ((0, 0), (13, 15)), mode),
    )
add_numpy("np.pad(x, ((1, 2), (0, 1)), constant_values=3)", integers(ROWS, 0, 9, "int32"))

for expression in (
    "np.reshape(x, (-1, 3))",
    "npx.reshape(x, (-5, -4))",
    "np.transpose(x)",
    "np.squeeze(np.expand_dims(x, 1), 1)",
    "np.moveaxis(x, 0, 2)",
    "np.roll(x, 2, 3)",
    "np.flip(x, 2)",
    "np.copy(x)",
    "np.concatenate([x, x], 2)",
    "np.concatenate([x, x], None)",
    "np.stack([x, x], 1)",
    "np.pad(x, ((0, 0), (1, 2), (0, 1), (2, 0)), 'edge')",
):
    add_old_numpy(expression, x=IMAGE)
# MXNet infers no shape for this node, so it cannot run it.
add_old_numpy("np.hstack([x, x])", ROWS, expected=lambda x: np.hstack([x, x]))
add_old_numpy("np.dsplit(x, 2)", SEQUENCE)
