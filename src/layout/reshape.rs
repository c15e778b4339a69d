//! Resolves MXNet's special reshape extents, and finds the strides with which a reshape needs no copy.

use smallvec::SmallVec;

use super::{Dims, Layout, Tuple, checked_size};
use crate::error::{ErrorDetail, Result, bail, ensure, error};

const KEEP: i64 = 0;
const INFER: i64 = -1;
const KEEP_REST: i64 = -2;
const MERGE: i64 = -3;
const SPLIT: i64 = -4;

/// The shape that `request` asks for, of an array whose shape is `shape`.
///
/// Each item of `request` stands for the next axis. 0 keeps its extent, -1 is inferred from the size, -2 keeps all
/// remaining axes, -3 merges two, and -4 splits one into the two items that follow. `reverse` starts at the right.
pub fn resolve_reshape(shape: &[i64], request: &[i64], reverse: bool) -> Result<Dims> {
    let in_order = |dims: &[i64]| if reverse { dims.iter().rev().copied().collect() } else { Dims::from_slice(dims) };
    let resolved = resolve(&in_order(shape), &in_order(request))
        .map_err(|error| error.about(format_args!("cannot reshape {} to {}", Tuple(shape), Tuple(request))))?;
    Ok(in_order(&resolved))
}

fn resolve(shape: &[i64], request: &[i64]) -> Result<Dims> {
    let (mut extents, mut items) = (shape.iter().copied(), request.iter().copied());
    let (mut resolved, mut inferred) = (Dims::new(), None);
    while let Some(item) = items.next() {
        let mut next_extent = || extents.next().ok_or_else(|| error!(Value, "no axis is left for the {item}"));
        match item {
            KEEP => resolved.push(next_extent()?),
            KEEP_REST => resolved.extend(&mut extents),
            MERGE => resolved.push(next_extent()? * next_extent()?),
            SPLIT => match (items.next(), items.next()) {
                (Some(outer), Some(inner)) => resolved.extend(split(next_extent()?, outer, inner)?),
                _ => bail!(Value, "two extents must follow -4"),
            },
            INFER => {
                ensure!(inferred.replace(resolved.len()).is_none(), Value, "only one extent can be -1");
                resolved.push(1);
                extents.next();
            }
            1.. => {
                resolved.push(item);
                extents.next();
            }
            _ => bail!(Value, "{item} is not an extent; the special values are 0, -1, -2, -3 and -4"),
        }
    }
    let (size, given) = (checked_size(shape)?, checked_size(&resolved)?);
    match inferred {
        Some(_) if given == 0 => bail!(Value, "-1 could be any extent, since another is 0"),
        Some(axis) if size % given == 0 => resolved[axis] = (size / given) as i64,
        Some(_) => bail!(Value, "the size {size} is not a multiple of {given}"),
        None => check_same_size(size, given)?,
    }
    Ok(resolved)
}

fn check_same_size(before: usize, after: usize) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let detail = if after < before { ErrorDetail::ReshapeShrinks } else { ErrorDetail::None };
    Err(error!(Value, "the size would change from {before} to {after}").with_detail(detail))
}

fn split(extent: i64, outer: i64, inner: i64) -> Result<[i64; 2]> {
    let parts = match (outer, inner) {
        (INFER, 1..) => [extent / inner, inner],
        (1.., INFER) => [outer, extent / outer],
        _ => [outer, inner],
    };
    ensure!(
        parts[0] >= 0 && parts[1] >= 0 && parts[0].checked_mul(parts[1]) == Some(extent),
        Value,
        "the extent {extent} does not split into {outer} and {inner}"
    );
    Ok(parts)
}

impl Layout {
    /// The layout of the same elements, in the same row-major order, under `shape`. `None` if that needs a copy.
    pub fn reshape(&self, shape: &[i64]) -> Result<Option<Self>> {
        let contiguous = Self::contiguous(shape)?;
        check_same_size(self.size, contiguous.size)
            .map_err(|error| error.about(format_args!("cannot reshape {} to {}", Tuple(self.shape()), Tuple(shape))))?;
        Ok(if self.is_contiguous() { Some(contiguous) } else { self.restride(shape) })
    }

    fn restride(&self, shape: &[i64]) -> Option<Self> {
        // A run is a group of neighbouring axes that steps through memory as one axis would.
        let mut runs = SmallVec::<[(i64, i64); 4]>::new();
        for (extent, stride) in self.axes().filter(|axis| axis.0 > 1) {
            match runs.last_mut() {
                Some(run) if stride.checked_mul(extent) == Some(run.1) => *run = (run.0 * extent, stride),
                _ => runs.push((extent, stride)),
            }
        }
        // Each new axis must take its elements from a single run.
        let mut strides = Dims::from_elem(1, shape.len());
        for (stride, &extent) in strides.iter_mut().zip(shape).rev().filter(|axis| *axis.1 > 1) {
            let (left, step) = runs.pop().filter(|run| run.0 % extent == 0)?;
            *stride = step;
            if left > extent {
                runs.push((left / extent, step * extent));
            }
        }
        Some(Self::build(shape.len(), self.size, |axis| (shape[axis], strides[axis])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_extents_mean_what_mxnet_means() {
        for (shape, request, reverse, expected) in [
            (&[5, 6, 7][..], &[7, 0, 5][..], false, &[7, 6, 5][..]),
            (&[5, 6, 7], &[3, -1], false, &[3, 70]),
            (&[5, 6, 7], &[5, -2, 1], false, &[5, 6, 7, 1]),
            (&[5, 6, 7], &[0, -3], false, &[5, 42]),
            (&[5, 6, 7], &[0, -4, -1, 3, -2], false, &[5, 2, 3, 7]),
            (&[5, 6, 7], &[-3, -1], true, &[30, 7]),
            (&[5, 6, 7], &[-1, 0], true, &[30, 7]),
            (&[4, 6], &[-4, 2, 2, -1], false, &[2, 2, 6]),
            (&[0, 6], &[-1, 2], false, &[0, 2]),
            (&[1, 1], &[], false, &[]),
        ] {
            assert_eq!(&resolve_reshape(shape, request, reverse).unwrap()[..], expected);
        }
    }

    #[test]
    fn a_bad_request_names_its_fault() {
        for (request, fault) in [
            (&[5][..], "from 6 to 5"),
            (&[4, -1], "not a multiple of 4"),
            (&[-1, -1], "only one"),
            (&[0, 0, 0], "no axis is left"),
            (&[0, -3], "no axis is left"),
            (&[-4, 2], "must follow"),
            (&[-4, -1, -1, 3], "does not split"),
            (&[-4, 0, -1, 3], "does not split"),
            (&[-5], "not an extent"),
            (&[i64::MAX, 2], "overflows"),
        ] {
            let message = resolve_reshape(&[2, 3], request, false).unwrap_err().to_string();
            assert!(message.contains(fault), "{request:?}: {message}");
        }
    }
}
