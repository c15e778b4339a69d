//! The operators' arguments, with MXNet's names, types, defaults and order.

use super::argument::{Argument, Kind, array, optional, required};

type Signature = &'static [Argument];

const BOOL: Kind = Kind::Named("boolean");
const INT: Kind = Kind::Named("int");
const INT_OR_NONE: Kind = Kind::Named("int or None");
const FLOAT: Kind = Kind::Named("float");
const DOUBLE: Kind = Kind::Named("double");
const SHAPE: Kind = Kind::Named("Shape(tuple)");
const SHAPE_OR_NONE: Kind = Kind::Named("Shape or None");
const BOUNDS: Kind = Kind::Named("tuple of <int or None>");
const FLOATS: Kind = Kind::Named("tuple of <float>");

const DATA: Argument = array("data", "The input.");
const LHS: Argument = array("lhs", "The first input.");
const RHS: Argument = array("rhs", "The second input.");
const LIST: Argument = required("data", Kind::Arrays, "The inputs.");
const NUM_ARGS: Argument = required("num_args", INT, "The number of inputs. It may be left out.");

const NEW_SHAPE: Argument = optional("shape", SHAPE, "[]", "The shape, if no output gives it.");
const CTX: Argument = optional("ctx", Kind::Named("string"), "", "The context, as in gpu(0), if no output gives it.");
const DTYPE: Argument = optional("dtype", Kind::DType, "None", "The dtype. None is the output's, or float32.");

pub const CONSTANT: Signature = &[NEW_SHAPE, CTX, DTYPE];
pub const FULL: Signature = &[NEW_SHAPE, CTX, DTYPE, required("value", DOUBLE, "The value of every element.")];
pub const SET_VALUE: Signature = &[required("src", Kind::Named("real_t"), "The value of every element.")];
pub const ARANGE: Signature = &[
    required("start", DOUBLE, "The first value. Without stop, it is the stop and the first value is 0."),
    optional("stop", Kind::Named("double or None"), "None", "The bound, which is left out."),
    optional("step", DOUBLE, "1", "The distance between values."),
    optional("repeat", INT, "1", "How many times each value appears."),
    optional("infer_range", BOOL, "0", "Without stop, fill the given output from start on."),
    CTX,
    DTYPE,
];
pub const UNIFORM: Signature = &[
    optional("low", FLOAT, "0", "The lower bound."),
    optional("high", FLOAT, "1", "The upper bound, which is never drawn."),
    NEW_SHAPE,
    CTX,
    DTYPE,
];
pub const NORMAL: Signature = &[
    optional("loc", FLOAT, "0", "The mean."),
    optional("scale", FLOAT, "1", "The standard deviation."),
    NEW_SHAPE,
    CTX,
    DTYPE,
];

pub const UNARY: Signature = &[DATA];
pub const BINARY: Signature = &[LHS, RHS];
pub const WITH_SCALAR: Signature = &[
    DATA,
    optional("scalar", DOUBLE, "1", "The number, which is first converted to the result's dtype."),
    optional("is_int", BOOL, "1", "If false, an integer or bool input gives float64."),
];
pub const CAST: Signature = &[DATA, required("dtype", Kind::DType, "The dtype of the result.")];
pub const CAST_STORAGE: Signature =
    &[DATA, required("stype", Kind::Choice(&["csr", "default", "row_sparse"]), "The storage type of the result.")];
pub const RETAIN: Signature = &[DATA, array("indices", "The rows to keep, in any order. They may repeat.")];
pub const CLIP: Signature =
    &[DATA, required("a_min", FLOAT, "The lower bound."), required("a_max", FLOAT, "The upper bound.")];
pub const ADD_N: Signature = &[required("args", Kind::Arrays, "The inputs, of one shape.")];
pub const ALLCLOSE: Signature = &[
    array("a", "The values to check."),
    array("b", "The reference, of the same shape."),
    optional("rtol", FLOAT, "1e-05", "The tolerance, relative to b."),
    optional("atol", FLOAT, "1e-08", "The absolute tolerance."),
    optional("equal_nan", BOOL, "1", "Whether NaN is close to NaN."),
];

pub const RESHAPE: Signature = &[
    DATA,
    optional("shape", SHAPE, "[]", "The new shape, with the special extents of MXNDArrayReshape64."),
    optional("reverse", BOOL, "0", "Match the special extents from the right."),
    optional("target_shape", SHAPE, "[]", "An older form of shape, in which 0 is inferred."),
    optional("keep_highest", BOOL, "0", "Keep the first extent, whatever target_shape says."),
];
pub const TRANSPOSE: Signature =
    &[DATA, optional("axes", SHAPE, "[]", "The input's axes in their new order. Empty reverses them.")];
pub const EXPAND_DIMS: Signature = &[DATA, required("axis", INT, "The new axis's place in the result.")];
pub const SQUEEZE: Signature =
    &[DATA, optional("axis", SHAPE_OR_NONE, "None", "The axes to drop. None is all of extent 1.")];
pub const BROADCAST_TO: Signature =
    &[DATA, optional("shape", SHAPE, "[]", "The new shape. 0 keeps the input's extent.")];
pub const STACK: Signature = &[LIST, optional("axis", INT, "0", "The new axis's place in the result."), NUM_ARGS];
pub const CONCAT: Signature =
    &[LIST, NUM_ARGS, optional("dim", INT_OR_NONE, "1", "The axis to join along. None flattens each input.")];

const BEGIN: Argument = required("begin", BOUNDS, "Where the slice begins on each leading axis, as in Python.");
const END: Argument = required("end", BOUNDS, "Where the slice ends on each leading axis, as in Python.");
const STEP: Argument = optional("step", BOUNDS, "[]", "The step on each leading axis, as in Python.");
const COORDINATES: Argument = array("indices", "Row i holds each pick's index on axis i.");

pub const SLICE: Signature = &[DATA, BEGIN, END, STEP];
pub const SLICE_AXIS: Signature = &[
    DATA,
    required("axis", INT, "The axis to slice."),
    required("begin", Kind::Named("long"), "Where the slice begins, as in Python."),
    required("end", Kind::Named("long or None"), "Where the slice ends, as in Python."),
];
pub const SLICE_ASSIGN: Signature = &[LHS, array("rhs", "The slice's new values."), BEGIN, END, STEP];
pub const SLICE_ASSIGN_SCALAR: Signature =
    &[DATA, optional("scalar", DOUBLE, "0", "The slice's new value."), BEGIN, END, STEP];
pub const GATHER_ND: Signature = &[DATA, COORDINATES];
pub const SCATTER_SET_ND: Signature =
    &[LHS, array("rhs", "The picks' new values."), COORDINATES, required("shape", SHAPE, "The shape of lhs.")];
pub const TAKE: Signature = &[
    array("a", "The input."),
    array("indices", "The indices to take, in any shape."),
    optional("axis", INT, "0", "The axis that they index."),
    optional("mode", Kind::Choice(&["clip", "raise", "wrap"]), "clip", "What an index out of bounds does."),
];

const AXES: Argument = optional("axis", SHAPE_OR_NONE, "None", "The axes to reduce. None or empty is all.");
const KEEPDIMS: Argument = optional("keepdims", BOOL, "0", "Keep each reduced axis, with extent 1.");

pub const REDUCE: Signature =
    &[DATA, AXES, KEEPDIMS, optional("exclude", BOOL, "0", "Reduce the axes that axis does not name.")];
pub const NORM: Signature = &[
    DATA,
    optional("ord", INT, "2", "1 sums the magnitudes, and 2 is the root of the sum of squares."),
    AXES,
    optional("out_dtype", Kind::DType, "None", "The dtype of the result. None is the input's."),
    KEEPDIMS,
];
pub const POSITION: Signature =
    &[DATA, optional("axis", INT_OR_NONE, "None", "The axis to search. None flattens the input."), KEEPDIMS];

const WEIGHT: Argument = array("weight", "The weight. Name it as the output too, to update it in place.");
const GRAD: Argument = array("grad", "The gradient.");
const LR: Argument = required("lr", FLOAT, "The learning rate.");
const MOMENTUM: Argument = optional("momentum", FLOAT, "0", "The share of the last step that is kept.");
const WD: Argument = optional("wd", FLOAT, "0", "The weight decay: wd * weight is added to the gradient.");
const RESCALE: Argument = optional("rescale_grad", FLOAT, "1", "The gradient is first multiplied by this.");
const CLIP_GRADIENT: Argument =
    optional("clip_gradient", FLOAT, "-1", "Unless negative, the greatest magnitude of the rescaled gradient.");
const LAZY: Argument = optional("lazy_update", BOOL, "1", "Update only the rows that a row-sparse gradient has.");
const LRS: Argument = required("lrs", FLOATS, "The learning rate of each weight.");
const WDS: Argument = required("wds", FLOATS, "The weight decay of each weight.");
const NUM_WEIGHTS: Argument = optional("num_weights", INT, "1", "The number of weights, and of outputs.");

pub const SGD: Signature = &[WEIGHT, GRAD, LR, WD, RESCALE, CLIP_GRADIENT, LAZY];
pub const SGD_MOM: Signature =
    &[WEIGHT, GRAD, array("mom", "The last step, which is updated."), LR, MOMENTUM, WD, RESCALE, CLIP_GRADIENT, LAZY];
pub const MULTI_SGD: Signature = &[
    required("data", Kind::Arrays, "Each weight, followed by its gradient."),
    LRS,
    WDS,
    RESCALE,
    CLIP_GRADIENT,
    NUM_WEIGHTS,
];
pub const MULTI_SGD_MOM: Signature = &[
    required("data", Kind::Arrays, "Each weight, followed by its gradient and its last step."),
    LRS,
    WDS,
    MOMENTUM,
    RESCALE,
    CLIP_GRADIENT,
    NUM_WEIGHTS,
];
pub const ADAM: Signature = &[
    WEIGHT,
    GRAD,
    array("mean", "The moving mean of the gradient, which is updated."),
    array("var", "The moving mean of the squared gradient, which is updated."),
    LR,
    optional("beta1", FLOAT, "0.9", "The share of mean that is kept."),
    optional("beta2", FLOAT, "0.999", "The share of var that is kept."),
    optional("epsilon", FLOAT, "1e-08", "Added to the root of var."),
    WD,
    RESCALE,
    CLIP_GRADIENT,
    LAZY,
];
pub const ADAGRAD: Signature = &[
    WEIGHT,
    GRAD,
    array("history", "The sum of the squared gradients, which is updated."),
    LR,
    optional("epsilon", FLOAT, "1e-07", "Added to the root of history."),
    WD,
    RESCALE,
    CLIP_GRADIENT,
];
