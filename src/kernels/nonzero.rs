//! Finds the elements of a mask that are true.

use super::View;
use super::sparse::list_for;
use crate::dtype::Scalar;
use crate::error::Result;

/// For each true element of the bool array `mask`, in row-major order, its index on each axis.
pub fn nonzero(mask: &View) -> Result<Vec<i64>> {
    assert!(mask.scalar() == Scalar::Bool && mask.layout().is_contiguous());
    if mask.layout().is_empty() {
        return Ok(Vec::new());
    }
    // SAFETY: the mask is that many readable bytes.
    let positions = true_positions(unsafe { std::slice::from_raw_parts(mask.data(), mask.layout().size()) })?;
    let shape = mask.layout().shape();
    if shape.len() <= 1 {
        return Ok(positions);
    }
    let mut indices = list_for(positions.len() * shape.len())?;
    for mut position in positions {
        let first = indices.len();
        for extent in shape.iter().rev() {
            indices.push(position % extent);
            position /= extent;
        }
        indices[first..].reverse();
    }
    Ok(indices)
}

fn true_positions(flags: &[u8]) -> Result<Vec<i64>> {
    let count = flags.iter().filter(|flag| **flag != 0).count();
    let mut positions = list_for(count + 1)?;
    positions.resize(count + 1, 0);
    // Every position is written, and only a true one is kept, since a branch would be mispredicted.
    let mut found = 0;
    for (position, flag) in (0..).zip(flags) {
        positions[found] = position;
        found = count.min(found + usize::from(*flag != 0));
    }
    positions.truncate(count);
    Ok(positions)
}
