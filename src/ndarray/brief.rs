//! Runs an elementwise kernel on small idle host arrays at once. It takes no global lock, and never waits.
//!
//! Each function returns `None`, with nothing changed, where the call needs [`compute`](super::compute).

use super::Dense;
use super::compute::note_access;
use crate::context::{Context, DeviceType};
use crate::dtype::Scalar;
use crate::engine::{Access, Hold, Use};
use crate::kernels::{View, ViewMut};
use crate::storage::FirstUser;

/// Up to this many elements, a cheap kernel takes a few microseconds.
const MOST_ELEMENTS: usize = 1 << 14;

/// The inputs of a kernel that reads each index before it writes it, and writes every element of its one output.
#[derive(Clone, Copy)]
pub struct Brief<'a>(&'a [&'a Dense]);

#[inline(always)]
fn is_brief(array: &Dense) -> bool {
    array.layout().size() <= MOST_ELEMENTS
        && array.context().device_type == DeviceType::Cpu
        && array.dtype().as_scalar().is_some()
}

impl<'a> Brief<'a> {
    pub const MOST_INPUTS: usize = 3;

    #[inline(always)]
    pub fn new(inputs: &'a [&'a Dense]) -> Option<Self> {
        (inputs.len() <= Self::MOST_INPUTS && inputs.iter().all(|input| is_brief(input))).then_some(Self(inputs))
    }

    /// Has `kernel` write a new array. No other thread can reach that yet, so only the inputs are held.
    #[inline(always)]
    pub fn produce(
        self,
        shape: &[i64],
        scalar: Scalar,
        context: Context,
        kernel: impl FnOnce(&[View], &ViewMut),
    ) -> Option<Dense> {
        let size = shape.iter().try_fold(1_i64, |size, extent| size.checked_mul(*extent))?;
        if size > MOST_ELEMENTS as i64 || context.device_type != DeviceType::Cpu {
            return None;
        }
        let out = Dense::empty_for(FirstUser::Library, shape, scalar, context).ok()?;
        // SAFETY: `out` is new, so it is writable, overlaps nothing and has no other user.
        unsafe { self.run(&out, false, kernel) }?;
        out.storage().note_produced();
        Some(out)
    }

    /// Has `kernel` write `out`, which may be one of the inputs.
    #[inline(always)]
    pub fn overwrite(self, out: &Dense, kernel: impl FnOnce(&[View], &ViewMut)) -> Option<()> {
        let is_clobbered = |input: &&Dense| out.may_overlap(input) && !out.has_same_elements(input);
        if !is_brief(out) || out.check_writable().is_err() || self.0.iter().any(is_clobbered) {
            return None;
        }
        // SAFETY: `out` is writable, overlaps an input only element for element, and is held.
        unsafe { self.run(out, true, kernel) }?;
        out.note_write();
        Some(())
    }

    /// # Safety
    ///
    /// `out` must be writable host memory that shares elements with an input only at the same indices. Unless
    /// `holds_out`, no other thread may be able to reach it.
    #[inline(always)]
    unsafe fn run(self, out: &Dense, holds_out: bool, kernel: impl FnOnce(&[View], &ViewMut)) -> Option<()> {
        let mut uses: [_; 1 + Brief::MOST_INPUTS] =
            std::array::from_fn(|_| Use::new(out.storage().var(), Access::Write));
        for (used, input) in uses[1..].iter_mut().zip(self.0) {
            (used.var, used.access) = (input.storage().var(), Access::Read);
        }
        let uses = &uses[usize::from(!holds_out)..=self.0.len()];
        let _hold = if uses.is_empty() { None } else { Some(Hold::try_acquire(uses)?) };
        note_access(out, Access::Write);
        // SAFETY: the array keeps its elements alive, and the caller vouches for the rest.
        let out = unsafe { ViewMut::new(out.data(), out.dtype().as_scalar()?, out.layout()) };
        let mut views = [*out; Brief::MOST_INPUTS];
        for (view, input) in views.iter_mut().zip(self.0) {
            note_access(input, Access::Read);
            // SAFETY: the array keeps its elements alive, and the hold excludes other writers.
            *view = unsafe { View::new(input.data(), input.dtype().as_scalar()?, input.layout()) };
        }
        kernel(&views[..self.0.len()], &out);
        Some(())
    }
}
