//! Products that have a CSR factor, at the cost of what it stores.

use super::{as_sparse, entries, result_context, set_output, sparse_format, to_dense};
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::{Product, Rows, list_for};
use crate::kernels::working_type;
use crate::layout::Dims;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse, StorageType};
use crate::ops::call::{Call, new_array};
use crate::ops::operator::Dialect;
use crate::ops::product::{Dot, transposed};
use crate::ops::{launch, staging};

/// Runs `dot` for any storage types. `multiply` computes the product of dense factors.
///
/// As in MXNet, `dot(csr.T, x)` is row-sparse, which makes it the gradient of an embedding, and `mx.nd`'s
/// `dot(x, csr)` is CSR. All other results are dense, unless `forward_stype` or a given output says otherwise.
pub fn dot(call: &Call, dot: &Dot, multiply: impl FnOnce(&Dense, &Dense, &Dense) -> Result<()>) -> Result<()> {
    let [lhs, rhs] = [0, 1].map(|index| call.inputs[index]);
    let is_csr = |array: &Array| array.storage_type() == StorageType::Csr;
    let has_sparse_form = [lhs, rhs].iter().all(|factor| (1..=2).contains(&factor.shape().len()));
    let usual = match (is_csr(lhs), dot.transpose_a, dot.transpose_b) {
        (true, true, false) if !is_csr(rhs) => StorageType::RowSparse,
        (false, false, _) if is_csr(rhs) && as_sparse(lhs).is_none() && lhs.shape().len() == 2 => {
            if call.dialect() == Dialect::Nd { StorageType::Csr } else { StorageType::Dense }
        }
        _ => StorageType::Dense,
    };
    let wanted = call.outputs[0].get().map(Array::storage_type).or(dot.forward_stype).unwrap_or(usual);

    let result = if has_sparse_form && is_csr(lhs) {
        csr_times(call, dot, wanted != StorageType::Dense)?
    } else if has_sparse_form && is_csr(rhs) {
        times_csr(call, dot, wanted == StorageType::Csr)?
    } else {
        let (lhs, rhs, result) = (to_dense(call, 0)?, to_dense(call, 1)?, &call.results[0]);
        Array::Dense(new_array(&result.shape, result.scalar, call.context(), |out| multiply(&lhs, &rhs, out))?)
    };
    let context = result_context(call);
    let converted = match sparse_format(wanted) {
        _ if result.storage_type() == wanted && result.context() == context => result,
        Some(format) => {
            Array::Sparse(Sparse::from_entries(format, result.shape(), result.to_entries(format, context)?)?)
        }
        None => result.duplicate(context)?,
    };
    set_output(call, converted)
}

/// Rows of the product of the CSR input at `index`, or of its transpose, and a table. They are on the host.
fn product_rows(call: &Call, index: usize, is_transposed: bool, table: Entries, all_rows: bool) -> Result<Entries> {
    let (shape, stored, scalar) = (call.inputs[index].shape(), entries(call, index)?, call.results[0].scalar);
    let rows = all_rows.then(|| Rows::first(shape[usize::from(is_transposed)] as usize));
    let product = Product::new(&stored.rows, shape[1], is_transposed, &table.rows, rows)?;
    let (rows, working) = (product.rows().clone(), working_type(scalar));
    let (values, table) = (staging::packed(&stored.values, working)?, staging::packed(&table.values, working)?);
    let shape: Dims = [rows.len() as i64].iter().chain(&table.shape()[1..]).copied().collect();
    let values = new_array(&shape, scalar, Context::CPU, |out| {
        staging::write_packed(out, working, |out| {
            launch::on_host(&[&values, &table], out, move |inputs, out| {
                product.compute(&inputs[0], &inputs[1], out);
                Ok(())
            })
        })
    })?;
    Ok(Entries { rows, values })
}

fn csr_times(call: &Call, dot: &Dot, is_sparse: bool) -> Result<Array> {
    let rhs = call.inputs[1];
    let is_transposed = dot.transpose_b && rhs.shape().len() == 2;
    let table = match rhs.storage_type() {
        StorageType::RowSparse if !is_transposed => entries(call, 1)?,
        _ => Entries::whole(transposed(&to_dense(call, 1)?, is_transposed)?),
    };
    let found = product_rows(call, 0, dot.transpose_a, table, !is_sparse)?;
    if !is_sparse {
        return Ok(Array::Dense(found.values));
    }
    Sparse::from_entries(Format::RowSparse, &call.results[0].shape, found).map(Array::Sparse)
}

/// `x @ csr` is the transpose of `csr.T @ x.T`. A CSR result stores each column that the CSR factor reaches.
fn times_csr(call: &Call, dot: &Dot, is_csr: bool) -> Result<Array> {
    let (lhs, shape) = (to_dense(call, 0)?, &call.results[0].shape);
    let (is_matrix, is_csr) = (lhs.shape().len() == 2, is_csr && shape.len() == 2);
    let table = Entries::whole(transposed(&lhs, is_matrix && !dot.transpose_a)?);
    let Entries { rows: columns, values } = product_rows(call, 1, !dot.transpose_b, table, !is_csr)?;
    let values = transposed(&values, is_matrix)?.contiguous_on(Context::CPU)?.into_owned();
    if !is_csr {
        return Ok(Array::Dense(values));
    }
    let mut positions = list_for(values.layout().size())?;
    positions.extend((0..shape[0]).flat_map(|row| columns.iter().map(move |column| row * shape[1] + column)));
    let entries = Entries { values: values.reshape(&[positions.len() as i64])?, rows: Rows::from_ascending(positions) };
    Sparse::from_entries(Format::Csr, shape, entries).map(Array::Sparse)
}
