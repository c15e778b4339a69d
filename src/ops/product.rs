//! Products of matrices: `dot`, `batch_dot` and `matmul`.

use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{Dialect, LHS, RHS};
use super::parameters::parameters;
use super::{Registry, launch, sparse, staging};
use crate::error::{Result, ensure};
use crate::kernels::{self, Function, working_type};
use crate::layout::{Dims, Tuple, broadcast_shapes};
use crate::ndarray::{Dense, StorageType};

pub fn declare(ops: &mut Registry) {
    let about =
        "The sums of products over the last axis of `lhs` and the first of `rhs`, or in NumPy its last but one.";
    ops.declare("dot _sparse_dot", about, &[LHS, RHS])
        .also("_npi_dot")
        .packed("_npi.dot(@, @, out)")
        .also("_numpy_dot")
        .python("dot")
        .runs_on_host()
        .takes_sparse()
        .infer(Dot::infer)
        .run(|dot, call| match call.has_sparse() || dot.forward_stype.is_some_and(|to| to != StorageType::Dense) {
            true => sparse::product::dot(call, dot, |lhs, rhs, out| dot.multiply(call.dialect(), lhs, rhs, out)),
            false => call.write(|out| dot.multiply(call.dialect(), call.dense(0)?, call.dense(1)?, out)),
        });

    ops.declare("batch_dot _npx_batch_dot", "The product of each pair of matrices, on the last two axes.", &[LHS, RHS])
        .packed("_npx.batch_dot(@, @, transpose_a, transpose_b, forward_stype)")
        .also("_numpy_batch_dot")
        .python("batch_dot")
        .python_fixes("forward_stype", "None")
        .runs_on_host()
        .infer(Dot::infer_batch)
        .run(|dot, call| {
            let (lhs, rhs) =
                (transposed(call.dense(0)?, dot.transpose_a)?, transposed(call.dense(1)?, dot.transpose_b)?);
            call.write(|out| matmul(&lhs, &rhs, out))
        });

    ops.declare("_npi_matmul", "`lhs @ rhs`, which broadcasts the axes before the last two.", &[LHS, RHS])
        .packed("_npi.matmul(@, @, out)")
        .also("_numpy_matmul")
        .python("matmul")
        .runs_on_host()
        .infer(|(), inputs| infer_matmul(inputs))
        .sparse(|(), call| match call.inputs.iter().all(|input| input.shape().len() <= 2) {
            true => sparse::product::dot(call, &PLAIN, matmul_with_vectors),
            false => sparse::run_on_dense_copies(call),
        })
        .run(|(), call| call.write(|out| matmul_with_vectors(call.dense(0)?, call.dense(1)?, out)));
}

parameters! {
    struct Dot {
        /// Transpose lhs first. In dot, its first axis is then summed over.
        transpose_a: bool = "0",
        /// Transpose rhs first. In dot, its last axis is then summed over.
        transpose_b: bool = "0",
        /// The storage type of a new result. None follows from the inputs'.
        forward_stype: Option<StorageType> as "{None, 'csr', 'default', 'row_sparse'}" = "None",
    }
}

const PLAIN: Dot = Dot { transpose_a: false, transpose_b: false, forward_stype: None };

/// The result of this shape, in the factors' common dtype.
fn product_type(inputs: &Inputs, shape: Dims) -> Result<ArrayType> {
    if inputs.dialect() == Dialect::Nd { inputs.get(0).numeric() } else { inputs.get(0).computable() }?;
    Ok(ArrayType { shape, scalar: inputs.common_dtype()? })
}

/// Checks the extents of the two axes that are summed over.
fn check_inner(inputs: &Inputs, extents: [i64; 2]) -> Result<()> {
    let ([a, b], [lhs, rhs]) = (extents, [0, 1].map(|index| Tuple(inputs.get(index).shape)));
    ensure!(a == b, Value, "lhs has shape {lhs} and rhs has {rhs}, so the axes to sum over have extents {a} and {b}");
    Ok(())
}

fn check_rank(input: InputType<'_>, least: usize) -> Result<&[i64]> {
    let (name, shape) = (input.name, Tuple(input.shape));
    ensure!(input.shape.len() >= least, Value, "{name} has shape {shape}, but it needs {least} or more axes");
    Ok(input.shape)
}

impl Dot {
    /// The axis of each factor that is summed over.
    fn inner_axes(&self, dialect: Dialect, [lhs, rhs]: [usize; 2]) -> [usize; 2] {
        let of_rhs = if dialect == Dialect::Nd { 0 } else { rhs.saturating_sub(2) };
        [if self.transpose_a { 0 } else { lhs - 1 }, if self.transpose_b { rhs - 1 } else { of_rhs }]
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (least, dialect) = (usize::from(inputs.dialect() == Dialect::Nd), inputs.dialect());
        let (lhs, rhs) = (check_rank(inputs.get(0), least)?, check_rank(inputs.get(1), least)?);
        let mut shape = Dims::from_slice(&[lhs, rhs].concat());
        if !lhs.is_empty() && !rhs.is_empty() {
            let [a, b] = self.inner_axes(dialect, [lhs.len(), rhs.len()]);
            let of_rhs = shape.remove(lhs.len() + b);
            check_inner(inputs, [shape.remove(a), of_rhs])?;
        }
        if shape.is_empty() && dialect == Dialect::Nd {
            shape.push(1);
        }
        product_type(inputs, shape)
    }

    /// Multiplies the factors as matrices, each with the axis to sum over and all its other axes merged.
    fn multiply(&self, dialect: Dialect, lhs: &Dense, rhs: &Dense, out: &Dense) -> Result<()> {
        if lhs.shape().is_empty() || rhs.shape().is_empty() {
            return launch::map(Function::Mul, &[lhs, rhs], out);
        }
        let as_matrix = |factor: &Dense, axis: usize| {
            let lines = staging::with_axis_last(factor, axis)?;
            let (inner, others) = lines.shape().split_last().expect("an axis");
            lines.reshape_or_copy(&[others.iter().product(), *inner])
        };
        let [a, b] = self.inner_axes(dialect, [lhs.shape().len(), rhs.shape().len()]);
        let (lhs, rhs) = (as_matrix(lhs, a)?, transposed(&as_matrix(rhs, b)?, true)?);
        staging::write_contiguous(out, |out| matmul(&lhs, &rhs, &out.reshape(&[lhs.shape()[0], rhs.shape()[1]])?))
    }

    fn infer_batch(&self, inputs: &Inputs) -> Result<ArrayType> {
        ensure!(self.forward_stype.is_none_or(|to| to == StorageType::Dense), Type, "the result can only be dense");
        let split = |index, is_transposed| -> Result<_> {
            let (batch, &[rows, columns]) = check_rank(inputs.get(index), 3)?.split_last_chunk().expect("three axes");
            Ok((batch, if is_transposed { [columns, rows] } else { [rows, columns] }))
        };
        let ((batch, [rows, a]), (other, [b, columns])) = (split(0, self.transpose_a)?, split(1, self.transpose_b)?);
        ensure!(batch == other, Value, "lhs has {} matrices, but rhs has {}", Tuple(batch), Tuple(other));
        check_inner(inputs, [a, b])?;
        product_type(inputs, batch.iter().copied().chain([rows, columns]).collect())
    }
}

fn infer_matmul(inputs: &Inputs) -> Result<ArrayType> {
    let (lhs, rhs) = (check_rank(inputs.get(0), 1)?, check_rank(inputs.get(1), 1)?);
    let [(lhs_batch, lhs), (rhs_batch, rhs)] = [lhs, rhs].map(|shape| shape.split_at(shape.len().saturating_sub(2)));
    check_inner(inputs, [lhs[lhs.len() - 1], rhs[0]])?;
    let mut shape = broadcast_shapes(lhs_batch, rhs_batch)?;
    shape.extend(lhs[..lhs.len() - 1].iter().chain(&rhs[1..]).copied());
    product_type(inputs, shape)
}

/// A view with the last two axes swapped, if `is_transposed`.
pub fn transposed(array: &Dense, is_transposed: bool) -> Result<Dense> {
    if is_transposed { staging::with_axis_last(array, array.shape().len() - 2) } else { Ok(array.clone()) }
}

/// As [`matmul`], where a vector on the left is a row and one on the right a column, and `out` lacks that axis.
fn matmul_with_vectors(lhs: &Dense, rhs: &Dense, out: &Dense) -> Result<()> {
    let with_axis = |array: &Dense, from_end: usize| {
        let mut shape = Dims::from_slice(array.shape());
        shape.insert(shape.len() - from_end, 1);
        array.reshape(&shape)
    };
    let (mut lhs, mut rhs, mut out) = (lhs.clone(), rhs.clone(), out.clone());
    if rhs.shape().len() == 1 {
        (rhs, out) = (with_axis(&rhs, 0)?, with_axis(&out, 0)?);
    }
    if lhs.shape().len() == 1 {
        (lhs, out) = (with_axis(&lhs, 1)?, with_axis(&out, 1)?);
    }
    matmul(&lhs, &rhs, &out)
}

/// Multiplies the matrices on the last two axes. The axes before those are broadcast to the ones of `out`.
fn matmul(lhs: &Dense, rhs: &Dense, out: &Dense) -> Result<()> {
    let (working, batch) = (working_type(out.scalar()?), &out.shape()[..out.shape().len() - 2]);
    let stage = if working.is_float() { staging::aligned } else { staging::packed };
    let in_batch = |factor| {
        let factor = stage(factor, working)?;
        factor.broadcast_to(&[batch, &factor.shape()[factor.shape().len() - 2..]].concat())
    };
    let (lhs, rhs) = (in_batch(lhs)?, in_batch(rhs)?);
    staging::write_packed(out, working, |out| {
        launch::on_host(&[&lhs, &rhs], out, |factors, out| {
            kernels::matmul(&factors[0], &factors[1], out);
            Ok(())
        })
    })
}
