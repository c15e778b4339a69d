//! The check that a shape and strides describe something that could be in memory.

use super::{Layout, MAX_RANK, Tuple, checked_size};
use crate::error::{Result, ensure};

/// Someone else's shape and strides, checked but not yet copied into a [`Layout`].
#[derive(Clone, Copy)]
pub struct Outline<'a> {
    pub shape: &'a [i64],
    /// `None` stands for row-major.
    strides: Option<&'a [i64]>,
    pub size: usize,
    /// All elements lie among `extent` consecutive ones, of which `before` come before the first.
    pub extent: i64,
    pub before: i64,
}

impl<'a> Outline<'a> {
    #[inline(always)]
    pub fn new(shape: &'a [i64], strides: Option<&'a [i64]>) -> Result<Self> {
        // An empty array's strides lead nowhere, so they can be anything.
        let empty = Self { shape, strides, size: 0, extent: 0, before: 0 };
        Self::of_elements(shape, strides).map_or_else(|| check_empty(shape, strides).map(|()| empty), Ok)
    }

    /// As [`Self::new`], but `None` for an empty array, and in place of an error.
    #[inline(always)]
    pub fn of_elements(shape: &'a [i64], strides: Option<&'a [i64]>) -> Option<Self> {
        let (size, extent, before) = measure(shape, strides)?;
        Some(Self { shape, strides, size, extent, before })
    }

    #[inline(always)]
    pub fn to_layout(self) -> Layout {
        let mut next = 1;
        Layout::build(
            self.shape.len(),
            self.size,
            #[inline(always)]
            |axis| match self.strides {
                Some(strides) => (self.shape[axis], strides[axis]),
                None => {
                    let (extent, stride) = (self.shape[axis], next);
                    next *= extent.max(1);
                    (extent, stride)
                }
            },
        )
    }
}

/// An outline's size, `extent` and `before`, in one pass. `None` if it is empty or invalid.
#[inline(always)]
fn measure(shape: &[i64], strides: Option<&[i64]>) -> Option<(usize, i64, i64)> {
    let grow = |size: i64, &extent: &i64| if extent > 0 { size.checked_mul(extent) } else { None };
    if shape.len() > MAX_RANK {
        return None;
    }
    let Some(strides) = strides else {
        return shape.iter().try_fold(1, grow).map(|size| (size as usize, size, 0));
    };
    let (mut size, mut total, mut before) = (1, 1_i64, 0);
    for (extent, stride) in shape.iter().zip(strides) {
        size = grow(size, extent)?;
        let reach = (extent - 1).checked_mul(*stride)?;
        if reach >= 0 {
            total = total.checked_add(reach)?;
        } else {
            total = total.checked_sub(reach)?;
            before -= reach;
        }
    }
    Some((size as usize, total, before))
}

/// Tells an empty array from the mistakes that also stop [`measure`].
#[cold]
#[inline(never)]
fn check_empty(shape: &[i64], strides: Option<&[i64]>) -> Result<()> {
    let (extents, strides) = (Tuple(shape), Tuple(strides.unwrap_or_default()));
    ensure!(checked_size(shape)? == 0, Value, "shape {extents} with strides {strides} overflows the address space");
    Ok(())
}
