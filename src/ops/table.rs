//! Every operator: its name, its arguments, the function that runs it on dense arrays, and what it does. One
//! with a sparse form names that too.

use super::arithmetic::{self, binary, reversed, same_shape, unary, with_scalar};
use super::signatures::*;
use super::sparse::as_they_are;
use super::sparse::elementwise::{self, compared, on_stored_rows, with_number};
use super::sparse::reduction::reduced;
use super::{Operator, creation, indexing, op, optimizer, random, reduction, shape, sparse, sum};
use crate::kernels::Function::*;
use crate::kernels::Reduction::*;

#[rustfmt::skip]
pub static OPERATORS: &[Operator] = &[
    op("_zeros", CONSTANT, |call| creation::constant(call, 0), "An array of zeros.")
        .sparse(sparse::copies::zeros),
    op("_ones", CONSTANT, |call| creation::constant(call, 1), "An array of ones."),
    op("_full", FULL, creation::full, "An array of one value."),
    op("_arange", ARANGE, creation::arange, "Evenly spaced values."),
    op("_set_value", SET_VALUE, creation::set_value, "Sets every element of the given output."),
    op("zeros_like", UNARY, |call| creation::like(call, 0), "Zeros, in the input's shape and dtype.")
        .aliases(&["_sparse_zeros_like"]).sparse(sparse::copies::zeros_like),
    op("ones_like", UNARY, |call| creation::like(call, 1), "Ones, in the input's shape and dtype."),
    op("_random_uniform", UNIFORM, random::uniform, "Uniformly distributed numbers.")
        .aliases(&["random_uniform", "uniform"]),
    op("_random_normal", NORMAL, random::normal, "Normally distributed numbers.")
        .aliases(&["random_normal", "normal"]),

    op("_copyto", UNARY, shape::copy_to, "A copy, into an output of any context and dtype.")
        .aliases(&["_npi_copyto"]).sparse(sparse::copies::copy_to),
    op("_copy", UNARY, shape::copy, "A copy.")
        .aliases(&["identity"]).sparse(on_stored_rows),
    op("Cast", CAST, shape::cast, "A copy in another dtype.")
        .aliases(&["cast", "_npi_cast", "_npx_cast"]).sparse(on_stored_rows),
    op("cast_storage", CAST_STORAGE, sparse::copies::cast_storage, "A copy in another storage type.")
        .aliases(&["_sparse_cast_storage"]).sparse(as_they_are),
    op("_sparse_retain", RETAIN, sparse::indexing::retain, "Keeps only some rows of a row-sparse array.")
        .sparse(as_they_are),
    op("Reshape", RESHAPE, shape::reshape, "A copy in another shape.")
        .aliases(&["reshape"]),
    op("Flatten", UNARY, shape::flatten, "A copy with all axes after the first merged into one.")
        .aliases(&["flatten", "_npx_batch_flatten"]),
    op("transpose", TRANSPOSE, shape::transpose, "A copy with its axes reordered."),
    op("expand_dims", EXPAND_DIMS, shape::expand_dims, "A copy with a new axis of extent 1.")
        .aliases(&["_npi_expand_dims"]),
    op("squeeze", SQUEEZE, shape::squeeze, "A copy without axes of extent 1."),
    op("broadcast_to", BROADCAST_TO, shape::broadcast_to, "A copy repeated to fill a shape."),
    op("stack", STACK, shape::stack, "Joins arrays along a new axis.")
        .aliases(&["_npi_stack"]).counted(),
    op("Concat", CONCAT, shape::concat, "Joins arrays along an axis that they have.")
        .aliases(&["concat", "_npi_concatenate", "_sparse_concat"]).counted(),

    op("slice", SLICE, indexing::slice, "A copy of a slice.")
        .aliases(&["crop", "_npi_slice", "_npx_slice", "_sparse_slice"]).sparse(sparse::indexing::slice),
    op("slice_axis", SLICE_AXIS, indexing::slice_axis, "A copy of a slice on one axis.")
        .sparse(sparse::indexing::slice_axis),
    op("_slice_assign", SLICE_ASSIGN, indexing::slice_assign, "lhs, with a slice replaced by rhs.")
        .aliases(&["_crop_assign", "_npi_slice_assign"]),
    op("_slice_assign_scalar", SLICE_ASSIGN_SCALAR, indexing::slice_fill, "The input, with a slice filled.")
        .aliases(&["_crop_assign_scalar", "_npi_slice_assign_scalar"]),
    op("take", TAKE, indexing::take, "Picks by indices on one axis.")
        .aliases(&["_npi_take"]).sparse(sparse::indexing::take),
    op("gather_nd", GATHER_ND, indexing::gather, "Picks by indices on the leading axes.")
        .aliases(&["_npi_gather_nd", "_npx_gather_nd"]),
    op("_scatter_set_nd", SCATTER_SET_ND, indexing::scatter, "lhs, with gather_nd's picks replaced by rhs.")
        .aliases(&["_npi_scatter_set_nd"]),

    op("broadcast_add", BINARY, |call| binary(call, Add), "lhs + rhs")
        .aliases(&["broadcast_plus", "_sparse_broadcast_add", "_sparse_broadcast_plus"])
        .sparse(|call| elementwise::broadcast(call, Add)),
    op("broadcast_sub", BINARY, |call| binary(call, Sub), "lhs - rhs")
        .aliases(&["broadcast_minus", "_sparse_broadcast_sub", "_sparse_broadcast_minus"])
        .sparse(|call| elementwise::broadcast(call, Sub)),
    op("broadcast_mul", BINARY, |call| binary(call, Mul), "lhs * rhs")
        .aliases(&["_sparse_broadcast_mul"]).sparse(|call| elementwise::broadcast(call, Mul)),
    op("broadcast_div", BINARY, |call| binary(call, Div), "lhs / rhs")
        .aliases(&["_sparse_broadcast_div"]).sparse(|call| elementwise::broadcast(call, Div)),
    op("broadcast_mod", BINARY, |call| binary(call, Mod), "lhs % rhs"),
    op("broadcast_power", BINARY, |call| binary(call, Power), "lhs ** rhs"),
    op("broadcast_equal", BINARY, |call| binary(call, Equal), "lhs == rhs"),
    op("broadcast_not_equal", BINARY, |call| binary(call, NotEqual), "lhs != rhs"),
    op("broadcast_greater", BINARY, |call| binary(call, Greater), "lhs > rhs")
        .aliases(&["_npx_broadcast_greater"]),
    op("broadcast_greater_equal", BINARY, |call| binary(call, GreaterEqual), "lhs >= rhs"),
    op("broadcast_lesser", BINARY, |call| binary(call, Lesser), "lhs < rhs"),
    op("broadcast_lesser_equal", BINARY, |call| binary(call, LesserEqual), "lhs <= rhs"),
    op("elemwise_add", BINARY, |call| same_shape(call, Add), "lhs + rhs, of one shape")
        .aliases(&["_add", "_plus", "_Plus", "_sparse_elemwise_add"])
        .sparse(|call| elementwise::same_shape(call, Add)),
    op("elemwise_sub", BINARY, |call| same_shape(call, Sub), "lhs - rhs, of one shape")
        .aliases(&["_sub", "_minus", "_Minus", "_sparse_elemwise_sub"])
        .sparse(|call| elementwise::same_shape(call, Sub)),
    op("elemwise_mul", BINARY, |call| same_shape(call, Mul), "lhs * rhs, of one shape")
        .aliases(&["_mul", "_Mul", "_sparse_elemwise_mul"]).sparse(|call| elementwise::same_shape(call, Mul)),
    op("elemwise_div", BINARY, |call| same_shape(call, Div), "lhs / rhs, of one shape")
        .aliases(&["_div", "_Div", "_sparse_elemwise_div"]).sparse(|call| elementwise::same_shape(call, Div)),

    op("_plus_scalar", WITH_SCALAR, |call| with_scalar(call, Add), "data + scalar")
        .aliases(&["_PlusScalar"]).sparse(with_number),
    op("_minus_scalar", WITH_SCALAR, |call| with_scalar(call, Sub), "data - scalar")
        .aliases(&["_MinusScalar"]).sparse(with_number),
    op("_rminus_scalar", WITH_SCALAR, |call| reversed(call, Sub), "scalar - data")
        .aliases(&["_RMinusScalar"]),
    op("_mul_scalar", WITH_SCALAR, |call| with_scalar(call, Mul), "data * scalar")
        .aliases(&["_MulScalar"]).sparse(on_stored_rows),
    op("_div_scalar", WITH_SCALAR, |call| with_scalar(call, Div), "data / scalar")
        .aliases(&["_DivScalar"]).sparse(on_stored_rows),
    op("_rdiv_scalar", WITH_SCALAR, |call| reversed(call, Div), "scalar / data")
        .aliases(&["_RDivScalar"]),
    op("_mod_scalar", WITH_SCALAR, |call| with_scalar(call, Mod), "data % scalar")
        .aliases(&["_ModScalar"]).sparse(with_number),
    op("_rmod_scalar", WITH_SCALAR, |call| reversed(call, Mod), "scalar % data")
        .aliases(&["_RModScalar"]),
    op("_power_scalar", WITH_SCALAR, |call| with_scalar(call, Power), "data ** scalar")
        .aliases(&["_PowerScalar"]).sparse(with_number),
    op("_rpower_scalar", WITH_SCALAR, |call| reversed(call, Power), "scalar ** data")
        .aliases(&["_RPowerScalar"]),
    op("_equal_scalar", WITH_SCALAR, |call| with_scalar(call, Equal), "data == scalar")
        .aliases(&["_EqualScalar"]).sparse(|call| compared(call, |scalar| scalar != 0.0)),
    op("_not_equal_scalar", WITH_SCALAR, |call| with_scalar(call, NotEqual), "data != scalar")
        .aliases(&["_NotEqualScalar"]).sparse(|call| compared(call, |scalar| scalar == 0.0)),
    op("_greater_scalar", WITH_SCALAR, |call| with_scalar(call, Greater), "data > scalar")
        .aliases(&["_GreaterScalar"]).sparse(|call| compared(call, |scalar| scalar >= 0.0)),
    op("_greater_equal_scalar", WITH_SCALAR, |call| with_scalar(call, GreaterEqual), "data >= scalar")
        .aliases(&["_GreaterEqualScalar"]).sparse(|call| compared(call, |scalar| scalar > 0.0)),
    op("_lesser_scalar", WITH_SCALAR, |call| with_scalar(call, Lesser), "data < scalar")
        .aliases(&["_LesserScalar"]).sparse(|call| compared(call, |scalar| scalar <= 0.0)),
    op("_lesser_equal_scalar", WITH_SCALAR, |call| with_scalar(call, LesserEqual), "data <= scalar")
        .aliases(&["_LesserEqualScalar"]).sparse(|call| compared(call, |scalar| scalar < 0.0)),

    op("negative", UNARY, |call| unary(call, Negative), "-data")
        .aliases(&["_sparse_negative"]).sparse(on_stored_rows),
    op("abs", UNARY, |call| unary(call, Abs), "The magnitude.")
        .aliases(&["_sparse_abs"]).sparse(on_stored_rows),
    op("sqrt", UNARY, |call| unary(call, Sqrt), "The square root.")
        .aliases(&["_sparse_sqrt"]).sparse(on_stored_rows),
    op("square", UNARY, |call| unary(call, Square), "data * data")
        .aliases(&["_sparse_square"]).sparse(on_stored_rows),
    op("clip", CLIP, arithmetic::clip, "Limits each element to a range.")
        .aliases(&["_npi_clip", "_sparse_clip"]).sparse(elementwise::clip),
    op("add_n", ADD_N, sum::add_n, "Adds arrays, from the first to the last.")
        .aliases(&["ElementWiseSum", "_npx_add_n", "_sparse_add_n", "_sparse_ElementWiseSum"]).counted()
        .sparse(as_they_are),
    op("_contrib_allclose", ALLCLOSE, arithmetic::all_close, "A uint8 scalar: 1 if all of a is close to b.")
        .sparse(elementwise::all_close),

    op("sum", REDUCE, |call| reduction::over_axes(call, Sum), "The sum.")
        .aliases(&["sum_axis", "_sparse_sum"]).sparse(reduced),
    op("mean", REDUCE, |call| reduction::over_axes(call, Mean), "The mean.")
        .aliases(&["_sparse_mean"]).sparse(reduced),
    op("max", REDUCE, |call| reduction::over_axes(call, Max), "The greatest element.")
        .aliases(&["max_axis"]).sparse(reduced),
    op("min", REDUCE, |call| reduction::over_axes(call, Min), "The least element.")
        .aliases(&["min_axis"]).sparse(reduced),
    op("norm", NORM, reduction::norm, "The L1 or L2 norm.")
        .aliases(&["_npx_norm", "_sparse_norm"]).sparse(reduced),
    op("argmax", POSITION, |call| reduction::position(call, ArgMax), "The first greatest element's index.")
        .sparse(reduced),
    op("argmin", POSITION, |call| reduction::position(call, ArgMin), "The first least element's index.")
        .sparse(reduced),

    op("sgd_update", SGD, |call| optimizer::single(call, optimizer::sgd), "A step of gradient descent.")
        .aliases(&["_sparse_sgd_update"]).sparse(as_they_are),
    op("sgd_mom_update", SGD_MOM, |call| optimizer::single(call, optimizer::momentum),
        "A step of gradient descent with momentum.")
        .aliases(&["_sparse_sgd_mom_update"]).sparse(as_they_are),
    op("multi_sgd_update", MULTI_SGD, |call| optimizer::multi(call, optimizer::sgd),
        "sgd_update for several weights.")
        .outputs(optimizer::num_weights).sparse(as_they_are),
    op("multi_sgd_mom_update", MULTI_SGD_MOM, |call| optimizer::multi(call, optimizer::momentum),
        "sgd_mom_update for several weights.")
        .outputs(optimizer::num_weights).sparse(as_they_are),
    op("adam_update", ADAM, |call| optimizer::single(call, optimizer::adam),
        "A step of Adam. The caller folds the bias correction into lr.")
        .aliases(&["_sparse_adam_update"]).sparse(as_they_are),
    op("_sparse_adagrad_update", ADAGRAD, |call| optimizer::single(call, optimizer::adagrad),
        "A step of AdaGrad.")
        .sparse(as_they_are),
    op("_mxnet1_adam_update", ADAM, |call| optimizer::single(call, optimizer::mxnet1_adam),
        "MXNet 1.x's adam_update, which adds the weight decay before it clips.")
        .sparse(as_they_are),
    op("_mxnet1_adagrad_update", ADAGRAD, optimizer::mxnet1_adagrad,
        "MXNet 1.x's _sparse_adagrad_update, which has epsilon under the root.")
        .sparse(as_they_are),
];
