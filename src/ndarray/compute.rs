//! The safe way to run a kernel on arrays: it checks them, takes their turn in the engine, and lends views.

use smallvec::SmallVec;

use super::Dense;
use crate::device::cuda::Stream;
use crate::engine::{self, Access, Decision, Task, Turn, Use};
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::kernels::{self, View, ViewMut};
use crate::storage::{self, Storage};

/// Work on up to this many elements takes about as long as handing it to another thread would.
const INLINE_ELEMENTS: usize = 1 << 16;

type List<T> = SmallVec<[T; 4]>;

/// The arrays that a kernel writes. It may read those of a plain list, and leave some of their elements as they are.
pub trait Outputs {
    const ARE_OVERWRITTEN: bool = false;

    fn arrays(&self) -> &[&Dense];
}

impl<'a, T: AsRef<[&'a Dense]> + ?Sized> Outputs for &'a T {
    fn arrays(&self) -> &[&Dense] {
        (*self).as_ref()
    }
}

/// The one output of a kernel that writes all its elements and reads none. So the array need not have values yet.
pub struct Overwrite<'a>(pub &'a Dense);

impl Outputs for Overwrite<'_> {
    const ARE_OVERWRITTEN: bool = true;

    fn arrays(&self) -> &[&Dense] {
        std::slice::from_ref(&self.0)
    }
}

/// Runs `kernel` in order with other work on the arrays: at once if it is small and they are ready, or else queued,
/// in which case its error surfaces at the next wait on an output. An input that overlaps an output is copied first.
///
/// Work on [exposed](Storage::is_exposed) memory is done on return, unless a caller's function is in its way.
pub fn compute(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
) -> Result<()> {
    Operands::on_host(inputs, &outputs, false)?.schedule(kernel)
}

/// As [`compute`], for a kernel that reads each index before it writes it, and so can work in place.
pub fn compute_elementwise(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
) -> Result<()> {
    Operands::on_host(inputs, &outputs, true)?.schedule(kernel)
}

/// Waits for the arrays and runs `kernel` on this thread. The kernel must not wait for other arrays.
pub fn compute_now<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    let operands = Operands::on_host(inputs, &outputs, false)?;
    if interrupt::is_possible() {
        // No interrupt ends the same wait inside the turn.
        operands.storages().try_for_each(|(storage, access)| storage.await_gpu(access, None).map(drop))?;
    }
    let result = Turn::take(&operands.uses())?.spend(|| {
        wait_for_gpu(operands.storages())?;
        // SAFETY: the operands are checked, and this thread has its turn on them.
        unsafe { lend_views(operands.inputs(), operands.outputs.iter().copied(), kernel) }
    });
    result.inspect(|_| operands.note_writes())
}

/// As [`compute`], for arrays on one GPU. It waits for their host-side work, and then `kernel` queues its work on
/// the thread's current stream, behind theirs. The views hold device addresses. The kernel must not wait for arrays.
pub fn compute_on_gpu<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&Stream, &[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    Operands::check(inputs, &outputs, false)?.issue(kernel)
}

/// As [`compute_on_gpu`], for a kernel that can work in place.
pub fn compute_elementwise_on_gpu<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&Stream, &[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    Operands::check(inputs, &outputs, true)?.issue(kernel)
}

/// A GPU may still be copying to or from pinned memory when its turn in the engine comes.
fn wait_for_gpu<'a>(mut storages: impl Iterator<Item = (&'a Storage, Access)>) -> Result<()> {
    storages.try_for_each(|(storage, access)| storage.wait_for_gpu(access, None).map(drop))
}

fn storages<'a>(
    inputs: impl Iterator<Item = &'a Dense>,
    outputs: impl Iterator<Item = &'a Dense>,
) -> impl Iterator<Item = (&'a Storage, Access)> {
    let reads = inputs.map(|input| (&**input.storage(), Access::Read));
    reads.chain(outputs.map(|output| (&**output.storage(), Access::Write)))
}

/// Arrays of which the outputs are writable and overlap nothing that would change the result.
struct Operands<'a> {
    inputs: &'a [&'a Dense],
    /// Copies that stand in for the inputs at these positions.
    set_aside: Vec<(usize, Dense)>,
    outputs: &'a [&'a Dense],
    are_outputs_overwritten: bool,
}

impl<'a> Operands<'a> {
    fn on_host(inputs: &'a [&Dense], outputs: &'a impl Outputs, works_in_place: bool) -> Result<Self> {
        for context in inputs.iter().chain(outputs.arrays()).map(|array| array.context()) {
            ensure!(!context.is_gpu(), Internal, "a host kernel was given an array on {context}");
        }
        Self::check(inputs, outputs, works_in_place)
    }

    fn check<O: Outputs>(inputs: &'a [&Dense], outputs: &'a O, works_in_place: bool) -> Result<Self> {
        let operands = Self::check_arrays(inputs, outputs.arrays(), works_in_place)?;
        Ok(Self { are_outputs_overwritten: O::ARE_OVERWRITTEN, ..operands })
    }

    fn check_arrays(inputs: &'a [&Dense], outputs: &'a [&Dense], works_in_place: bool) -> Result<Self> {
        for array in inputs.iter().chain(outputs) {
            array.scalar()?;
        }
        for (position, output) in outputs.iter().enumerate() {
            output.check_writable()?;
            let is_apart = outputs[..position].iter().all(|earlier| !earlier.may_overlap(output));
            ensure!(is_apart, Value, "output {position} shares memory with an earlier output");
        }
        let mut set_aside = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let spoils =
                |output: &&Dense| output.may_overlap(input) && !(works_in_place && output.has_same_elements(input));
            if outputs.iter().any(spoils) {
                set_aside.push((position, input.duplicate(input.context())?));
            }
        }
        Ok(Self { inputs, set_aside, outputs, are_outputs_overwritten: false })
    }

    fn inputs(&self) -> impl Iterator<Item = &Dense> {
        self.inputs.iter().enumerate().map(|(position, &input)| {
            self.set_aside.iter().find(|copy| copy.0 == position).map_or(input, |copy| &copy.1)
        })
    }

    fn storages(&self) -> impl Iterator<Item = (&Storage, Access)> {
        storages(self.inputs(), self.outputs.iter().copied())
    }

    fn uses(&self) -> List<Use<'_>> {
        let write = |&output: &&'a Dense| {
            let is_read = || self.inputs().any(|input| std::ptr::eq(&**input.storage(), &**output.storage()));
            if self.are_outputs_overwritten && !is_read() {
                output.overwritten()
            } else {
                output.used_for(Access::Write)
            }
        };
        self.inputs().map(|input| input.used_for(Access::Read)).chain(self.outputs.iter().map(write)).collect()
    }

    fn note_writes(&self) {
        self.outputs.iter().for_each(|output| output.note_write());
    }

    fn issue<R>(&self, kernel: impl FnOnce(&Stream, &[View], &[ViewMut]) -> Result<R>) -> Result<R> {
        let mut arrays = self.outputs.iter().chain(self.inputs);
        let first = arrays.next().expect("a kernel has an operand");
        for array in arrays {
            let (here, there) = (first.context(), array.context());
            ensure!(here == there, Value, "the arrays are on {here} and on {there}; copy them to one device");
        }
        let result = storage::issue(first.gpu()?, &self.storages().collect::<List<_>>(), &self.uses(), |stream| {
            let kernel = |inputs: &[View], outputs: &[ViewMut]| kernel(stream, inputs, outputs);
            // SAFETY: the operands are checked, and work on the stream has its turn on them.
            unsafe { lend_views(self.inputs(), self.outputs.iter().copied(), kernel) }
        });
        result.inspect(|_| self.note_writes())
    }

    fn is_small(&self) -> bool {
        self.inputs.iter().chain(self.outputs).all(|array| array.layout().size() <= INLINE_ELEMENTS)
    }

    fn schedule(&self, kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static) -> Result<()> {
        let uses = self.uses();
        let turn = self.is_small().then(|| Turn::seize(&uses)).flatten();
        match turn.filter(|_| self.storages().all(|(storage, access)| storage.is_clear_of_gpu(access))) {
            // SAFETY: the operands are checked, and this thread has its turn on them.
            Some(_turn) => unsafe { lend_views(self.inputs(), self.outputs.iter().copied(), kernel) },
            None => self.push(&uses, Box::new(kernel)),
        }?;
        self.note_writes();
        Ok(())
    }

    fn push(&self, uses: &[Use], kernel: BoxedKernel) -> Result<()> {
        let arrays: Vec<_> = self.inputs().chain(self.outputs.iter().copied()).cloned().collect();
        let first_output = self.inputs.len();
        let are_new = self.outputs.iter().all(|output| output.storage().is_blank());
        let task = Task::built_in(move |decision| {
            let (inputs, outputs) = arrays.split_at(first_output);
            wait_for_gpu(storages(inputs.iter(), outputs.iter()))?;
            let run = |inputs: &[View], outputs: &[ViewMut]| {
                let outcome = if decision == Decision::Run { kernel(inputs, outputs) } else { Ok(()) };
                // Whoever has the address can read it without a wait, and must not find a freed array's values.
                if are_new && (decision == Decision::Skip || outcome.is_err()) {
                    outputs.iter().for_each(kernels::clear);
                }
                outcome
            };
            // SAFETY: the operands are checked, and the engine runs this in its turn on them.
            unsafe { lend_views(inputs.iter(), outputs.iter(), run) }
        });
        let is_exposed = self.storages().any(|(storage, _)| storage.is_exposed());
        if is_exposed { engine::push_and_finish(uses, task) } else { engine::push(uses, task) }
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
