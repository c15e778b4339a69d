//! Finds the elements where a mask is true. A mask has a byte for each element, which is true unless it is 0.

use super::sparse::list_for;
use crate::error::Result;

/// For each true element of a mask of this shape, in row-major order, its index on each axis.
pub fn nonzero(mask: &[u8], shape: &[i64]) -> Result<Vec<i64>> {
    let positions = where_true(mask, 0..)?;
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

/// The bytes of the elements where the mask is true. `width` is the size of a dtype of MXNet's.
pub fn compress(mask: &[u8], elements: &[u8], width: usize) -> Result<Vec<u8>> {
    fn of<const WIDTH: usize>(mask: &[u8], elements: &[u8]) -> Result<Vec<u8>> {
        where_true(mask, elements.as_chunks::<WIDTH>().0.iter().copied()).map(Vec::into_flattened)
    }
    match width {
        1 => of::<1>(mask, elements),
        2 => of::<2>(mask, elements),
        4 => of::<4>(mask, elements),
        8 => of::<8>(mask, elements),
        _ => unreachable!("no dtype of MXNet's has {width} bytes"),
    }
}

fn where_true<T: Copy>(mask: &[u8], items: impl Iterator<Item = T> + Clone) -> Result<Vec<T>> {
    let count = mask.iter().filter(|flag| **flag != 0).count();
    let Some(first) = items.clone().next() else { return Ok(Vec::new()) };
    let mut kept = list_for(count + 1)?;
    kept.resize(count + 1, first);
    // Every item is written, and only a true one is kept, since a branch would be mispredicted.
    let mut found = 0;
    for (item, flag) in items.zip(mask) {
        kept[found] = item;
        found = count.min(found + usize::from(*flag != 0));
    }
    kept.truncate(count);
    Ok(kept)
}
