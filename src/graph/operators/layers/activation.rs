//! Activation functions and dropout.

use crate::graph::onnx::Distribution;
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("Activation _npx_activation", "act_type", |op| activation(op, op.text("act_type")));
    ops.declare("relu _npx_relu", "", |op| activation(op, "relu"));
    ops.declare("sigmoid _npx_sigmoid", "", |op| activation(op, "sigmoid"));
    ops.declare("softsign _npx_softsign", "", |op| activation(op, "softsign"));
    ops.declare("log_sigmoid", "", |op| activation(op, "log_sigmoid"));
    ops.declare("mish", "", |op| activation(op, "mish"));
    ops.declare("hard_sigmoid", "alpha=0.2 beta=0.5", |op| {
        let (alpha, beta) = (op.float("alpha")?, op.float("beta")?);
        op.map_floats(|x| x.node("HardSigmoid").set("alpha", alpha).set("beta", beta).output())
    });
    ops.declare("LeakyReLU _npx_leaky_relu", "act_type=leaky slope=0.25 lower_bound=0.125 upper_bound=0.334", leaky)
        .outputs(|op| Ok(if op.text("act_type") == "rrelu" { Outputs::Named("output mask") } else { Outputs::ONE }));
    ops.declare("Dropout _npx_dropout", "p=0.5 mode=training axes=() cudnn_off=", dropout);
}

fn activation(op: &Call, kind: &str) -> Result<()> {
    match kind {
        "relu" => op.map(|x| if x.dtype.is_float() { x.apply("Relu") } else { x.with("Max", 0.0) }),
        "sigmoid" => op.map_floats(precise_sigmoid),
        "tanh" => op.map_floats(|x| x.apply("Tanh")),
        "softrelu" => op.map_floats(|x| x.apply("Softplus")),
        "softsign" => op.map_floats(|x| x.apply("Softsign")),
        "log_sigmoid" => op.map_floats(|x| -(-x).apply("Softplus")),
        "mish" => op.map_floats(|x| x * x.apply("Softplus").apply("Tanh")),
        _ => Err(op.refuse("act_type", "relu, sigmoid, tanh, softrelu, softsign, log_sigmoid or mish")),
    }
}

/// The sigmoid, with all its digits near 0. ONNX Runtime's is off by up to 1e-7, which is most of a rare event's odds.
pub fn precise_sigmoid(x: Tensor) -> Tensor {
    x.via(if x.dtype.size() < 4 { Scalar::Float32 } else { x.dtype }, |x| ((-x).apply("Exp") + 1.0).apply("Reciprocal"))
}

fn leaky(op: &Call) -> Result<()> {
    let with_slope = |op_type, slope: f64| op.map_floats(|x| x.node(op_type).set("alpha", slope).output());
    match op.text("act_type") {
        "leaky" => with_slope("LeakyRelu", op.float("slope")?),
        "rrelu" => {
            // The mask holds each element's slope, which is random only in training.
            let (slope, (x, shape)) = (f64::midpoint(op.float("lower_bound")?, op.float("upper_bound")?), op.input(0)?);
            with_slope("LeakyRelu", slope).and(op.output(op.net.full(&shape, slope, x.dtype), shape))
        }
        "elu" => with_slope("Elu", op.float("slope")?),
        "selu" => op.map_floats(|x| x.apply("Selu")),
        "gelu" => op.map_floats(|x| x * ((x / std::f64::consts::SQRT_2).apply("Erf") + 1.0) * 0.5),
        "prelu" => prelu(op),
        _ => Err(op.refuse("act_type", "leaky, prelu, rrelu, elu, selu or gelu")),
    }
}

/// MXNet lines the slopes up with axis 1, where ONNX would take the last.
fn prelu(op: &Call) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    op.check_float(0, x)?;
    shape.check_rank(1..=MAX_RANK)?;
    let leading = &shape[..shape.len().min(2)];
    let needed: Shape = match op.try_input(1) {
        // One slope may serve all channels, and a matrix has a row for each sample.
        Some((_, found)) if (1..=leading.len()).contains(&found.len()) => {
            let extents = found.iter().zip(&leading[leading.len() - found.len()..]);
            extents.map(|(found, needed)| if *found == 1 { found } else { needed }).collect()
        }
        _ => leading[leading.len() - 1..].into(),
    };
    let trailing: Vec<_> = (needed.len()..needed.len() + shape.len() - leading.len()).collect();
    op.output(x.with("PRelu", op.weight(1, &needed, x.dtype)?.unsqueeze(&trailing)), shape)
}

fn dropout(op: &Call) -> Result<()> {
    let ((x, shape), share) = (op.elementwise_input(0)?, op.float("p")?);
    match op.text("mode") {
        "always" if share > 0.0 => {
            op.check_float(0, x)?;
            let mask = shape.axes(&op.ints("axes")?)?.into_iter().fold(shape.clone(), |mask, axis| mask.with(axis, 1));
            let draws = op.noise(Distribution::Uniform, &mask, Scalar::Float32);
            op.output((x / (1.0 - share)).only_where(draws.compare("GreaterOrEqual", share), 0.0), shape)
        }
        "always" | "training" => op.output(x, shape),
        _ => Err(op.refuse("mode", "training or always")),
    }
}
