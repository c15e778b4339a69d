//! Each thread's current stream on each device.

use std::cell::RefCell;

use super::StreamId;
use super::fault::Fault;
use super::mark::{Mark, WeakMark};

/// A thread's choice of stream on one device.
pub struct Choice {
    stream: StreamId,
    /// The serial number of the `Gpu` that a created stream belongs to. The choice lapses with it.
    gpu: Option<u64>,
    /// The open marks on the stream, which may be destroyed once it is no longer current.
    open_marks: Vec<WeakMark>,
}

impl Choice {
    pub fn new(stream: StreamId, gpu: Option<u64>) -> Self {
        Self { stream, gpu, open_marks: Vec::new() }
    }
}

impl Default for Choice {
    fn default() -> Self {
        Self::new(StreamId::LEGACY, None)
    }
}

thread_local! {
    static CHOICES: RefCell<Vec<Choice>> = const { RefCell::new(Vec::new()) };
}

/// Returns `None` while the thread is ending.
fn with_choice<R>(device: usize, work: impl FnOnce(&mut Choice) -> R) -> Option<R> {
    let work = |choices: &RefCell<Vec<Choice>>| {
        let mut choices = choices.borrow_mut();
        let len = choices.len().max(device + 1);
        choices.resize_with(len, Choice::default);
        work(&mut choices[device])
    };
    CHOICES.try_with(work).ok()
}

/// The thread's stream on `device`, whose `Gpu` now has the serial number `gpu`.
pub fn stream(device: usize, gpu: Option<u64>) -> StreamId {
    let chosen = with_choice(device, |choice| (choice.gpu.is_none() || choice.gpu == gpu).then_some(choice.stream));
    chosen.flatten().unwrap_or(StreamId::LEGACY)
}

/// Returns the choice that it replaces. Unless that stream stays alive, call [`fix_open_marks`] first.
pub fn choose(device: usize, choice: Choice) -> Choice {
    with_choice(device, |current| std::mem::replace(current, choice)).unwrap_or_default()
}

/// Keeps track of an open mark on the thread's stream.
pub fn add_open_mark(device: usize, mark: &Mark) {
    with_choice(device, |Choice { open_marks, .. }| {
        if open_marks.len() == open_marks.capacity() {
            open_marks.retain(|mark| mark.if_unrecorded().is_some());
            open_marks.reserve(open_marks.len());
        }
        open_marks.push(mark.downgrade());
    });
}

pub fn fix_open_marks(device: usize) -> Result<(), Fault> {
    let unrecorded = |choice: &mut Choice| choice.open_marks.iter().filter_map(WeakMark::if_unrecorded).collect();
    let marks: Vec<_> = with_choice(device, unrecorded).unwrap_or_default();
    marks.iter().try_for_each(|mark| mark.fix().or_else(Fault::unless_fatal))
}
