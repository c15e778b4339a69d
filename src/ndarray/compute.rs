//! The safe way to run a host kernel on arrays: it checks them, takes their turn in the engine, and lends views.

use smallvec::SmallVec;

use super::Dense;
use crate::engine::{self, Access, Task, Turn, Use};
use crate::error::{Result, ensure};
use crate::kernels::{View, ViewMut};

/// Work on up to this many elements takes about as long as handing it to another thread would.
const INLINE_ELEMENTS: usize = 1 << 16;

type List<T> = SmallVec<[T; 4]>;

/// Runs `kernel` in order with other work on the arrays: at once if it is small and they are ready, or else queued,
/// in which case its error surfaces at the next wait on an output. An input that overlaps an output is copied first.
pub fn compute(
    inputs: &[&Dense],
    outputs: &[&Dense],
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
) -> Result<()> {
    Operands::check(inputs, outputs, false)?.schedule(kernel)
}

/// As [`compute`], for a kernel that reads each index before it writes it, and so can work in place.
pub fn compute_elementwise(
    inputs: &[&Dense],
    outputs: &[&Dense],
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
) -> Result<()> {
    Operands::check(inputs, outputs, true)?.schedule(kernel)
}

/// Waits for the arrays and runs `kernel` on this thread. The kernel must not wait for other arrays.
pub fn compute_now<R>(
    inputs: &[&Dense],
    outputs: &[&Dense],
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    let operands = Operands::check(inputs, outputs, false)?;
    let uses = operands.uses();
    let _turn = Turn::take(&uses)?;
    // SAFETY: the operands are checked, and this thread has its turn on them.
    unsafe { lend_views(operands.inputs(), outputs.iter().copied(), kernel) }
}

/// Arrays in host memory, of which the outputs are writable and overlap nothing that would change the result.
struct Operands<'a> {
    inputs: &'a [&'a Dense],
    /// Copies that stand in for the inputs at these positions.
    set_aside: Vec<(usize, Dense)>,
    outputs: &'a [&'a Dense],
}

impl<'a> Operands<'a> {
    fn check(inputs: &'a [&Dense], outputs: &'a [&Dense], works_in_place: bool) -> Result<Self> {
        for array in inputs.iter().chain(outputs) {
            array.scalar()?;
            ensure!(
                !array.context().is_gpu(),
                Internal,
                "a host kernel was given an array on {}",
                array.context()
            );
        }
        for (position, output) in outputs.iter().enumerate() {
            output.check_writable()?;
            let is_apart = outputs[..position].iter().all(|earlier| !earlier.may_overlap(output));
            ensure!(is_apart, Value, "output {position} shares memory with an earlier output");
        }
        let mut set_aside = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let spoils = |output: &&Dense| {
                output.may_overlap(input) && !(works_in_place && output.has_same_elements(input))
            };
            if outputs.iter().any(spoils) {
                set_aside.push((position, input.duplicate(input.context())?));
            }
        }
        Ok(Self { inputs, set_aside, outputs })
    }

    fn inputs(&self) -> impl Iterator<Item = &Dense> {
        self.inputs.iter().enumerate().map(|(position, &input)| {
            self.set_aside.iter().find(|copy| copy.0 == position).map_or(input, |copy| &copy.1)
        })
    }

    fn uses(&self) -> List<Use<'_>> {
        let reads = self.inputs().map(|input| input.used_for(Access::Read));
        reads.chain(self.outputs.iter().map(|output| output.used_for(Access::Write))).collect()
    }

    fn is_small(&self) -> bool {
        self.inputs.iter().chain(self.outputs).all(|array| array.layout().size() <= INLINE_ELEMENTS)
    }

    fn schedule(
        &self,
        kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let uses = self.uses();
        if let Some(_turn) = self.is_small().then(|| Turn::seize(&uses)).flatten() {
            // SAFETY: the operands are checked, and this thread has its turn on them.
            return unsafe { lend_views(self.inputs(), self.outputs.iter().copied(), kernel) };
        }
        self.queue(&uses, Box::new(kernel));
        Ok(())
    }

    fn queue(&self, uses: &[Use], kernel: BoxedKernel) {
        let arrays: Vec<_> = self.inputs().chain(self.outputs.iter().copied()).cloned().collect();
        let first_output = self.inputs.len();
        let run = move || {
            let (inputs, outputs) = arrays.split_at(first_output);
            // SAFETY: the operands are checked, and the engine runs this in its turn on them.
            unsafe { lend_views(inputs.iter(), outputs.iter(), kernel) }
        };
        engine::push(uses, Task::new(run));
    }
}

type BoxedKernel = Box<dyn FnOnce(&[View], &[ViewMut]) -> Result<()> + Send>;

/// # Safety
///
/// The arrays must be checked [`Operands`], on which the caller has its turn.
unsafe fn lend_views<'a, R>(
    inputs: impl Iterator<Item = &'a Dense>,
    outputs: impl Iterator<Item = &'a Dense>,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    let (mut views, mut mutable_views) = (List::new(), List::new());
    for input in inputs {
        // SAFETY: an array keeps its elements alive, and the turn keeps other writers away.
        views.push(unsafe { View::new(input.data(), input.scalar()?, input.layout()) });
    }
    for output in outputs {
        // SAFETY: as above; the turn also keeps readers away, and the check ruled out overlap.
        mutable_views.push(unsafe { ViewMut::new(output.data(), output.scalar()?, output.layout()) });
    }
    kernel(&views, &mutable_views)
}
