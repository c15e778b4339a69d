//! The loss heads and other operators that differ from simpler ones only in training. None reads its label.
//!
//! Each still hints at its label's shape, since an executor has an array for it.

use super::activation::precise_sigmoid;
use super::softmax;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    let parameters = "multi_output=0 preserve_shape=0 grad_scale= ignore_label= use_ignore= normalization= out_grad= \
                      smooth_alpha=";
    ops.declare("SoftmaxOutput Softmax", parameters, softmax_output).uses_inputs(1);
    // A plug-in that many text recognizers were trained with.
    ops.declare("WarpCTC", "label_length= input_length=", |op| softmax::along(op, -1)).uses_inputs(1);
    ops.declare("LogisticRegressionOutput", "grad_scale=", |op| regression(op).and(op.map_floats(precise_sigmoid)))
        .uses_inputs(1);
    ops.declare("LinearRegressionOutput MAERegressionOutput", "grad_scale=", |op| regression(op).and(op.map(|x| x)))
        .uses_inputs(1);
    let parameters = "margin= regularization_coefficient= use_linear=";
    ops.declare("SVMOutput", parameters, |op| hint_label(op, without_classes).and(op.map(|x| x))).uses_inputs(1);
    ops.declare("IdentityAttachKLSparseReg", "sparseness_target= penalty= momentum=", |op| {
        hint_label(op, |shape| shape.iter().skip(1).take(1).collect()).and(op.map(|x| x))
    })
    .uses_inputs(1);
    ops.declare("make_loss", "", |op| op.map(|x| x)).outputs(|_| Ok(Outputs::Named("loss")));
    for (names, parameters) in [
        ("MakeLoss", "grad_scale= valid_thresh= normalization="),
        ("BlockGrad stop_gradient _npx_stop_gradient", ""),
        ("_contrib_gradientmultiplier", "scalar= is_int="),
    ] {
        ops.declare(names, parameters, |op| op.map(|x| x)).uses_inputs(1);
    }
}

/// Gives the second input the shape that `rule` makes of the first one's.
fn hint_label(op: &Call, rule: fn(&Shape) -> Shape) -> Result<()> {
    op.elementwise_input(0).map(|(x, shape)| op.hint(1, Hint::Shape(rule(&shape), x.dtype)))
}

/// The shape without its last axis, unless that is its only one.
fn without_classes(shape: &Shape) -> Shape {
    shape[..shape.len().min(1).max(shape.len().saturating_sub(1))].into()
}

/// One column of predictions has a vector of labels.
fn regression(op: &Call) -> Result<()> {
    hint_label(op, |shape| if shape.len() == 2 && shape[1] == 1 { without_classes(shape) } else { shape.clone() })
}

fn softmax_output(op: &Call) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    if op.flag("multi_output")? {
        shape.check_rank(2..=MAX_RANK)?;
        return hint_label(op, |shape| shape![&shape[0], product(&shape[2..])]).and(softmax::along(op, 1));
    }
    hint_label(op, without_classes)?;
    if op.flag("preserve_shape")? || shape.len() == 2 {
        return softmax::along(op, -1);
    }
    op.check_float(0, x).and(shape.check_rank(1..=MAX_RANK))?;
    op.output(x.apply("Flatten").apply("Softmax").reshape(&shape), shape)
}
