//! Calls that have a sparse input or output. As in MXNet, an operator with no sparse form works on dense copies.

use super::call::{Call, Wanted};
use super::indexing::Slices;
use super::{arithmetic, creation, launch};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::Element;
use crate::kernels::sparse::{Recipe, Rows, list_for};
use crate::layout::Layout;
use crate::ndarray::sparse::{Entries, Format, array_of, distinct_rows, listed_rows};
use crate::ndarray::{Array, Dense, NDArray, Sparse, StorageType};

/// For an operator whose own function takes every storage type.
pub fn as_they_are(call: &Call) -> Result<()> {
    (call.operator.run)(call)
}

pub fn clip(call: &Call) -> Result<()> {
    let number = |name| call.params.get::<Element>(name).map(Element::get::<f64>);
    let keeps_zeros = number("a_min")? <= 0.0 && number("a_max")? >= 0.0;
    if keeps_zeros { on_stored_rows(call) } else { on_dense_copies(call) }
}

pub fn product(call: &Call) -> Result<()> {
    match (sparse(call.inputs[0]), sparse(call.inputs[1])) {
        (_, None) => where_stored(call, 0),
        (None, _) => where_stored(call, 1),
        _ => on_stored_rows(call),
    }
}

/// MXNet's result of a broadcast is dense, unless the output says otherwise.
pub fn broadcast(call: &Call) -> Result<()> {
    if sparse(call.outputs[0]).is_some() { on_stored_rows(call) } else { on_dense_copies(call) }
}

/// A csr array stays csr when a dense one scales it.
pub fn scaled(call: &Call, otherwise: fn(&Call) -> Result<()>) -> Result<()> {
    if csr(call.inputs[0]).is_some() && sparse(call.inputs[1]).is_none() {
        where_stored(call, 0)
    } else {
        otherwise(call)
    }
}

fn sparse(array: &NDArray) -> Option<&Sparse> {
    match array.get()? {
        Array::Sparse(sparse) => Some(sparse),
        Array::Dense(_) => None,
    }
}

fn csr(array: &NDArray) -> Option<&Sparse> {
    sparse(array).filter(|array| array.format() == Format::Csr)
}

fn input<'a>(call: &Call<'a>, index: usize) -> Result<&'a Array> {
    call.inputs[index].array().map_err(|error| error.about(call.input_name(index)))
}

fn entries(call: &Call, index: usize, input: &Sparse) -> Result<Entries> {
    input.entries().map_err(|error| error.about(call.input_name(index)))
}

/// Where a result goes: to the given output's context if that is near the input, so that it need not move.
fn result_context(call: &Call, input: &Array) -> Context {
    let values = input.values();
    let given = call.outputs[0].get().map(Array::context).filter(|context| values.is_near(*context));
    given.unwrap_or_else(|| Wanted::beside(&values, &[], Scalar::Float32).context)
}

/// Makes `result`, whose memory nothing else has, the only output.
pub fn deliver(call: &Call, result: Array) -> Result<()> {
    let Err(result) = call.outputs[0].fill(result) else { return Ok(()) };
    let out = call.outputs[0].array()?;
    check_output(out, &Wanted { shape: result.shape(), scalar: result.dtype().scalar()?, context: result.context() })?;
    match (out, &result) {
        (Array::Sparse(out), Array::Sparse(new)) if (out.format(), out.context()) == (new.format(), new.context()) => {
            out.replace(new.entries()?)
        }
        _ => out.copy_from(&result),
    }
}

fn deliver_entries(call: &Call, format: Format, shape: &[i64], entries: Entries) -> Result<()> {
    deliver(call, Array::Sparse(Sparse::from_entries(format, shape, entries)?))
}

fn check_output(out: &Array, wanted: &Wanted) -> Result<()> {
    match out {
        Array::Dense(out) => wanted.check(out).map(drop),
        Array::Sparse(out) => wanted.check_like(out.shape(), out.scalar().into(), out.context()),
    }
}

/// Runs the dense operator on other arrays.
fn run_on(call: &Call, inputs: &[NDArray], outputs: &[&NDArray]) -> Result<()> {
    (call.operator.run)(&Call { inputs: &inputs.iter().collect::<Vec<_>>(), outputs, ..*call })
}

/// Runs an elementwise operator that keeps zeros on just the rows that some input stores. That takes inputs of one
/// format and shape.
pub fn on_stored_rows(call: &Call) -> Result<()> {
    let inputs: Option<Vec<_>> = call.inputs.iter().map(|input| sparse(input)).collect();
    let are_alike = |pair: &[&Sparse]| (pair[0].format(), pair[0].shape()) == (pair[1].format(), pair[1].shape());
    let Some(inputs) = inputs.filter(|inputs| inputs.windows(2).all(are_alike)) else {
        return on_dense_copies(call);
    };
    let terms = inputs.iter().enumerate().map(|(index, input)| entries(call, index, input));
    let terms = terms.collect::<Result<Vec<_>>>()?;
    let (rows, _) = Recipe::unite(&terms.iter().map(|term| &term.rows).collect::<Vec<_>>())?;
    let widened = |term: &Entries| match term.rows == rows {
        true => Ok(term.values.clone().into()),
        false => Ok(term.select(&rows, term.values.context())?.values.into()),
    };
    let values = NDArray::default();
    run_on(call, &terms.iter().map(widened).collect::<Result<Vec<_>>>()?, &[&values])?;
    deliver_entries(call, inputs[0].format(), inputs[0].shape(), Entries { rows, values: values.dense()?.clone() })
}

/// Runs a comparison with a number, on just the stored rows if `is_false_for_zero` says so of that number. In the
/// input's dtype it may become 0 or change its sign, and make the comparison true after all.
pub fn compared(call: &Call, is_false_for_zero: fn(f64) -> bool) -> Result<()> {
    let given = call.params.get::<Element>("scalar")?;
    let keeps_zeros = is_false_for_zero(given.get());
    let Some(data) = sparse(call.inputs[0]).filter(|_| keeps_zeros) else { return on_dense_copies(call) };
    let sign = |number: Element| number.get::<f64>().partial_cmp(&0.0);
    let converted = arithmetic::scalar_operand(call, data.scalar())?;
    if sign(converted) == sign(given) { on_stored_rows(call) } else { on_dense_copies(call) }
}

/// Runs a product or quotient of a sparse and a dense input, and keeps the elements that the sparse one stores.
fn where_stored(call: &Call, index: usize) -> Result<()> {
    let Some(pattern) = sparse(call.inputs[index]) else { return on_dense_copies(call) };
    let result = NDArray::default();
    on_dense_copies(&Call { outputs: &[&result], ..*call })?;
    let result = result.dense()?;
    if result.shape() != pattern.shape() {
        return deliver(call, Array::Dense(result.clone()));
    }
    let values = match pattern.format() {
        Format::Csr => result.reshape(&[result.layout().size() as i64])?,
        Format::RowSparse => result.clone(),
    };
    let kept = Entries::whole(values).select(&entries(call, index, pattern)?.rows, result.context())?;
    deliver_entries(call, pattern.format(), pattern.shape(), kept)
}

pub fn on_dense_copies(call: &Call) -> Result<()> {
    let dense = |(index, input): (usize, &&NDArray)| match sparse(input) {
        Some(input) => {
            input.to_dense(input.context()).map(NDArray::from).map_err(|error| error.about(call.input_name(index)))
        }
        None => Ok((*input).clone()),
    };
    let inputs = call.inputs.iter().enumerate().map(dense).collect::<Result<Vec<_>>>()?;
    let stand_in = |out: &Sparse| Dense::empty(out.shape(), out.scalar(), out.context()).map(NDArray::from);
    let stand_ins = call.outputs.iter().map(|out| sparse(out).map(stand_in).transpose());
    let stand_ins = stand_ins.collect::<Result<Vec<_>>>()?;
    let pairs = || call.outputs.iter().zip(&stand_ins);
    run_on(call, &inputs, &pairs().map(|(out, stand_in)| stand_in.as_ref().unwrap_or(out)).collect::<Vec<_>>())?;
    pairs().try_for_each(|(out, stand_in)| stand_in.as_ref().map_or(Ok(()), |it| out.array()?.copy_from(it.array()?)))
}

/// With no input, it is the output that is sparse.
pub fn zeros(call: &Call) -> Result<()> {
    let out = call.outputs[0].array()?.sparse()?;
    let (shape, scalar) = (creation::shape(call)?, creation::scalar(call)?);
    deliver(call, Array::Sparse(Sparse::zeros(out.format(), &shape, scalar, out.context())?))
}

pub fn zeros_like(call: &Call) -> Result<()> {
    let (data, Some(like)) = (input(call, 0)?, sparse(call.inputs[0])) else { return on_dense_copies(call) };
    let zeros = Sparse::zeros(like.format(), like.shape(), like.scalar(), result_context(call, data))?;
    deliver(call, Array::Sparse(zeros))
}

pub fn copy_to(call: &Call) -> Result<()> {
    let data = input(call, 0)?;
    let Some(out) = call.outputs[0].get() else { return on_stored_rows(call) };
    let scalar = out.dtype().scalar()?;
    check_output(out, &Wanted { shape: data.shape(), scalar, context: out.context() })?;
    if data.dtype() == out.dtype() {
        return out.copy_from(data);
    }
    let cast = |values: &Dense| {
        let copy = Dense::empty(values.shape(), scalar, out.context())?;
        launch::copy(values, &copy).map(|()| copy)
    };
    match data {
        Array::Dense(data) => deliver(call, Array::Dense(cast(data)?)),
        Array::Sparse(data) => {
            let Entries { rows, values } = entries(call, 0, data)?;
            deliver_entries(call, data.format(), data.shape(), Entries { rows, values: cast(&values)? })
        }
    }
}

/// A block of a csr array is csr, and costs what its rows store.
pub fn slice(call: &Call) -> Result<()> {
    let slices = Slices::new(call.params)?;
    let is_block = slices.axes().all(|(_, _, step)| step == 1);
    let Some(data) = csr(call.inputs[0]).filter(|_| is_block) else {
        return on_dense_copies(call);
    };
    let (mut block, mut corner) = (Layout::contiguous(data.shape())?, 0);
    for (axis, (begin, end, step)) in slices.axes().enumerate() {
        let (narrower, offset) = block.slice(axis, begin, end, step)?;
        (block, corner) = (narrower, corner + offset);
    }
    let (all, pitch, width) = (entries(call, 0, data)?, data.shape()[1], block.shape()[1]);
    // The "rows" of a csr array's entries are the row-major positions of its elements.
    let within = all.rows.positions_within(corner..corner.saturating_add(block.shape()[0] * pitch));
    let kept: Vec<_> = within.map(|i| all.rows.at(i)).filter(|place| (place - corner) % pitch < width).collect();
    let moved = kept.iter().map(|place| (place - corner) / pitch * width + (place - corner) % pitch);
    let rows = Rows::from_ascending(moved.collect());
    let values = all.select(&Rows::from_ascending(kept), result_context(call, input(call, 0)?))?.values;
    deliver_entries(call, Format::Csr, block.shape(), Entries { rows, values })
}

/// Rows of a csr array are csr. The dense operator picks the rows' numbers first, and then their values.
pub fn take(call: &Call) -> Result<()> {
    let is_rows = call.params.get::<i64>("axis")? == 0 && input(call, 1)?.shape().len() == 1;
    let Some(data) = csr(call.inputs[0]).filter(|_| is_rows && sparse(call.inputs[1]).is_none()) else {
        return on_dense_copies(call);
    };
    let (all, height, width) = (entries(call, 0, data)?, data.shape()[0], data.shape()[1]);
    let pick = |table: Dense, indices: NDArray| {
        let picked = NDArray::default();
        run_on(call, &[table.into(), indices], &[&picked])?;
        picked.dense().cloned()
    };
    let numbers = array_of(&Rows::first(height as usize).to_slice()?, data.context())?;
    let picked = listed_rows(&pick(numbers, call.inputs[1].clone())?, height)?;
    let shape = [picked.len() as i64, width];
    Layout::contiguous(&shape)?;

    let stored_in = |row: i64| all.rows.positions_within(row * width..(row + 1) * width);
    let count = picked.iter().map(|&row| stored_in(row).len()).sum();
    let (mut sources, mut places) = (list_for(count)?, list_for(count)?);
    for (new_row, &row) in (0..).zip(&picked) {
        sources.extend(stored_in(row).map(|position| position as i64));
        places.extend(stored_in(row).map(|position| all.rows.at(position) + (new_row - row) * width));
    }
    let values = pick(all.values.clone(), array_of(&sources, data.context())?.into())?;
    deliver_entries(call, Format::Csr, &shape, Entries { rows: Rows::from_ascending(places), values })
}

pub fn cast_storage(call: &Call) -> Result<()> {
    // In the order of the parameter's choices.
    let format = [Some(Format::Csr), None, Some(Format::RowSparse)][call.params.choice("stype")?];
    let data = input(call, 0)?;
    let (context, wanted) = (result_context(call, data), format.map_or(StorageType::Dense, Format::storage_type));
    let found = call.outputs[0].get().map_or(wanted, Array::storage_type);
    ensure!(found == wanted, Type, "the output is {found}, but stype asks for {wanted}");
    match format {
        Some(format) => deliver_entries(call, format, data.shape(), data.to_entries(format, context)?),
        None => {
            let wanted = Wanted { shape: data.shape(), scalar: data.dtype().scalar()?, context };
            call.write_at(0, &wanted, |out| Array::Dense(out.clone()).copy_from(data))
        }
    }
}

pub fn retain(call: &Call) -> Result<()> {
    let (data, indices) = (input(call, 0)?, input(call, 1)?);
    let found = data.storage_type();
    ensure!(found == StorageType::RowSparse, Type, "data is {found}, but it must be row_sparse");
    let wanted = indices.dense().and_then(|indices| distinct_rows(indices, data.shape()[0]));
    let wanted = wanted.map_err(|error| error.about(call.input_name(1)))?;
    let kept = entries(call, 0, data.sparse()?)?.retain(&wanted, result_context(call, data))?;
    deliver_entries(call, Format::RowSparse, data.shape(), kept)
}
