//! Runs kernels on arrays safely: checks the arrays, gets the engine's grant on them, and passes the kernel views.

use smallvec::SmallVec;

use super::Dense;
use crate::engine::{self, Access, Decision, Grant, Hold, Task, Use};
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::kernels::gpu::Launch;
use crate::kernels::{self, View, ViewMut};
use crate::observe::Label;
use crate::platform::sanitizers;
use crate::storage::{self, Storage};

/// A kernel on up to this many elements runs on the calling thread, since queueing it would take about as long.
const INLINE_ELEMENTS: usize = 1 << 16;

type List<T> = SmallVec<[T; 4]>;

/// The arrays that a kernel writes. Given as a plain list, they may also be read, or be written only in part.
pub trait Outputs {
    const ARE_OVERWRITTEN: bool = false;

    fn arrays(&self) -> &[&Dense];
}

impl<'a, T: AsRef<[&'a Dense]> + ?Sized> Outputs for &'a T {
    fn arrays(&self) -> &[&Dense] {
        (*self).as_ref()
    }
}

/// The only output of a kernel that writes all its elements and reads none, so the array may be unwritten or poisoned.
pub struct Overwrite<'a>(pub &'a Dense);

impl Outputs for Overwrite<'_> {
    const ARE_OVERWRITTEN: bool = true;

    fn arrays(&self) -> &[&Dense] {
        std::slice::from_ref(&self.0)
    }
}

/// Runs a host `kernel` in order with other work on the arrays. An input that overlaps an output is copied first.
///
/// The kernel runs at once if the arrays are small and idle. Otherwise it is queued as a task, and its error is
/// reported by the next wait on an output.
///
/// Work on [exposed](Storage::is_exposed) memory is done on return, unless it is queued behind a callback task.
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

/// As [`compute`], for a kernel that keeps every core busy with threads of its own. It runs on the calling thread as
/// work on exposed memory does, since a worker would compete with those threads for a core.
#[cfg(feature = "models")]
pub fn compute_on_caller(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static,
) -> Result<()> {
    Operands { prefers_caller: true, ..Operands::on_host(inputs, &outputs, false)? }.schedule(kernel)
}

/// Waits for the arrays and runs `kernel` on this thread. The kernel must not wait for other arrays.
pub fn compute_now<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    let operands = Operands::on_host(inputs, &outputs, false)?;
    if interrupt::is_possible() {
        // The wait for the GPU under the grant cannot be interrupted, so an interruptible wait comes first.
        operands
            .storages()
            .try_for_each(|(storage, access)| storage.wait_for_gpu_interruptibly(access, None).map(drop))?;
    }
    let result = Grant::acquire(&operands.uses())?.run(|| {
        wait_for_gpu(operands.storages())?;
        // SAFETY: `Operands` checked the arrays, and this thread holds the grant on them.
        unsafe { with_views(operands.inputs(), operands.outputs.iter().copied(), kernel) }
    });
    result.inspect(|_| operands.note_writes())
}

/// As [`compute`], for arrays on one GPU. After a wait for the arrays' host tasks, `kernel` launches on the thread's
/// current stream, behind the arrays' GPU work. `kernel` must not wait for arrays.
pub fn compute_on_gpu<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(Launch) -> Result<R>,
) -> Result<R> {
    Operands::check(inputs, &outputs, false)?.launch(kernel)
}

/// As [`compute_on_gpu`], for a kernel that can work in place.
pub fn compute_elementwise_on_gpu<R>(
    inputs: &[&Dense],
    outputs: impl Outputs,
    kernel: impl FnOnce(Launch) -> Result<R>,
) -> Result<R> {
    Operands::check(inputs, &outputs, true)?.launch(kernel)
}

/// Waits for GPU copies to or from pinned memory, which may still be running when the engine gives its grant.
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

/// A kernel's checked arrays: the outputs are writable, and overlap nothing that would change the result.
struct Operands<'a> {
    inputs: &'a [&'a Dense],
    /// For each input that overlaps an output, its position and the copy that replaces it.
    input_copies: Vec<(usize, Dense)>,
    outputs: &'a [&'a Dense],
    are_outputs_overwritten: bool,
    prefers_caller: bool,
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
            let is_disjoint = outputs[..position].iter().all(|earlier| !earlier.may_overlap(output));
            ensure!(is_disjoint, Value, "output {position} shares memory with an earlier output");
        }
        let mut input_copies = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let clobbers =
                |output: &&Dense| output.may_overlap(input) && !(works_in_place && output.has_same_elements(input));
            if outputs.iter().any(clobbers) {
                input_copies.push((position, input.duplicate(input.context())?));
            }
        }
        Ok(Self { inputs, input_copies, outputs, are_outputs_overwritten: false, prefers_caller: false })
    }

    fn inputs(&self) -> impl Iterator<Item = &Dense> {
        self.inputs.iter().enumerate().map(|(position, &input)| {
            self.input_copies.iter().find(|copy| copy.0 == position).map_or(input, |copy| &copy.1)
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

    fn launch<R>(&self, kernel: impl FnOnce(Launch) -> Result<R>) -> Result<R> {
        let mut arrays = self.outputs.iter().chain(self.inputs);
        let first = arrays.next().expect("a kernel has an operand");
        for array in arrays {
            let (here, there) = (first.context(), array.context());
            ensure!(here == there, Value, "the arrays are on {here} and on {there}; copy them to one device");
        }
        let result = storage::enqueue(first.gpu()?, &self.storages().collect::<List<_>>(), &self.uses(), |stream| {
            let outputs = self.outputs.iter().copied();
            // SAFETY: `Operands` checked the arrays, the grant is held, and the stream follows their earlier GPU work.
            unsafe {
                with_views(self.inputs(), outputs, |inputs, outputs| kernel(Launch::new(stream, inputs, outputs)))
            }
        });
        result.inspect(|_| self.note_writes())
    }

    fn is_small(&self) -> bool {
        self.inputs.iter().chain(self.outputs).all(|array| array.layout().size() <= INLINE_ELEMENTS)
    }

    fn schedule(&self, kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<()> + Send + 'static) -> Result<()> {
        let (uses, is_small) = (self.uses(), self.is_small());
        // A model can take long on small arrays, so it gets no hold.
        let hold = (is_small && !self.prefers_caller).then(|| Hold::try_acquire(&uses)).flatten();
        let grant = (is_small && hold.is_none()).then(|| Grant::try_acquire(&uses)).flatten();
        let is_gpu_done = || self.storages().all(|(storage, access)| storage.is_gpu_known_done(access));
        match Some((hold, grant)).filter(|(hold, grant)| (hold.is_some() || grant.is_some()) && is_gpu_done()) {
            // SAFETY: `Operands` checked the arrays, and this thread has a hold or a grant on them.
            Some(_permission) => unsafe { with_views(self.inputs(), self.outputs.iter().copied(), kernel) },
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
                // A caller that has the address can read new outputs without a wait, and must not see what a freed
                // array left in the pooled memory.
                if are_new && (decision == Decision::Skip || outcome.is_err()) {
                    outputs.iter().for_each(kernels::clear);
                }
                outcome
            };
            // SAFETY: `Operands` checked the arrays, and the engine runs this task under a grant on them.
            unsafe { with_views(inputs.iter(), outputs.iter(), run) }
        });
        let is_exposed = self.storages().any(|(storage, _)| storage.is_exposed());
        let push = if is_exposed || self.prefers_caller { engine::run_or_push } else { engine::push };
        push(uses, Label::built_in(), task)
    }
}

type BoxedKernel = Box<dyn FnOnce(&[View], &[ViewMut]) -> Result<()> + Send>;

/// Shows a host kernel's access to a sanitizer. The gaps of a strided array may be in use, so it is left out.
#[inline(always)]
pub(super) fn note_access(array: &Dense, access: Access) {
    if sanitizers::watches_heap() && !array.context().is_gpu() && array.layout().is_contiguous() {
        let start = array.data().addr();
        sanitizers::note_access(start..start + array.bytes(), access == Access::Write);
        array.storage().note_last_use();
    }
}

/// Calls `kernel` with views of the arrays.
///
/// # Safety
///
/// The arrays must be those of one [`Operands`], and the caller must hold the engine's grant on them.
unsafe fn with_views<'a, R>(
    inputs: impl Iterator<Item = &'a Dense>,
    outputs: impl Iterator<Item = &'a Dense>,
    kernel: impl FnOnce(&[View], &[ViewMut]) -> Result<R>,
) -> Result<R> {
    let (mut views, mut mutable_views) = (List::new(), List::new());
    for input in inputs {
        note_access(input, Access::Read);
        // SAFETY: the array keeps its elements alive, and the grant excludes other writers.
        views.push(unsafe { View::new(input.data(), input.scalar()?, input.layout()) });
    }
    for output in outputs {
        note_access(output, Access::Write);
        // SAFETY: the array keeps its elements alive, the grant excludes all other access, and `Operands` ruled out
        // read-only and overlapping outputs.
        mutable_views.push(unsafe { ViewMut::new(output.data(), output.scalar()?, output.layout()) });
    }
    kernel(&views, &mutable_views)
}
