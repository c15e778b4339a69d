//! Orders a region between our work and another library's. All of this is safe during a graph capture.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use super::capture::Capture;
use super::fault::Fault;
use super::history::Role;
use super::mark::Mark;
use super::{Drain, Region, StreamId, current, driver};
use crate::error::Result;

/// Where other libraries may still have work queued on memory that they have let go of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consumers {
    None,
    /// Each one named a default stream, whose work an event on the legacy stream covers.
    OnDefaultStreams,
    OnAnyStream,
}

/// What is known of a region's consumers.
#[derive(Default)]
pub struct Exports {
    any: AtomicBool,
    named_another_stream: AtomicBool,
    /// The exports, less the hand-overs to a default stream. One hand-over may come ahead of its export.
    unnamed: AtomicIsize,
}

impl Exports {
    pub fn consumers(&self) -> Consumers {
        if !self.any.load(Relaxed) {
            Consumers::None
        } else if self.named_another_stream.load(Relaxed) || self.unnamed.load(Relaxed) > 0 {
            Consumers::OnAnyStream
        } else {
            Consumers::OnDefaultStreams
        }
    }
}

impl Region {
    /// Notes that another library has the address, and may queue work on it which we never hear of.
    pub fn note_export(&self) {
        self.exports.any.store(true, Relaxed);
        self.exports.unnamed.fetch_add(1, Relaxed);
    }

    /// Notes the stream on which another library is going to use the memory, or `None` if that is unknown.
    pub fn note_consumer(&self, stream: Option<StreamId>) {
        self.exports.any.store(true, Relaxed);
        if stream.is_some_and(StreamId::is_default) {
            _ = self.exports.unnamed.fetch_update(Relaxed, Relaxed, |count| (count >= 0).then(|| count - 1));
        } else {
            self.exports.named_another_stream.store(true, Relaxed);
        }
    }

    /// Makes later work on another library's `stream` wait for all of our work on the memory.
    pub fn hold_back(&self, stream: StreamId) -> Result<()> {
        driver::check_present()?;
        Ok(self.order_after(&self.history.before(Role::Write, None), stream)?)
    }

    fn order_after(&self, marks: &[Mark], stream: StreamId) -> Result<(), Fault> {
        let lane = self.gpu().lane(stream);
        let mut needed = marks.iter().filter(|mark| !mark.is_surely_on(lane)).peekable();
        if needed.peek().is_none() {
            return Ok(());
        }
        let (_entered, capture) = (self.gpu().context().enter()?, Capture::of(stream)?);
        needed.try_for_each(|mark| mark.hold_back(stream, capture))
    }

    /// Counts what is now on `stream` as a write of the memory, and has the current stream follow it. A stream that
    /// `lasts` lives as long as the region.
    pub fn note_import(&self, stream: StreamId, lasts: bool) -> Result<()> {
        let (gpu, current) = (self.gpu(), self.gpu().current_stream());
        let _entered = gpu.context().enter()?;
        if Capture::of(stream)? != Capture::None {
            return self.open_use(stream, Role::Import, lasts);
        }
        gpu.issue_on(stream, [(self, Role::Import)].into_iter(), Drain::Forbidden, |_| Ok(()))?;
        // A capture cannot follow it, and leaves that to the array's first use.
        if stream != current && Capture::of(current)? == Capture::None {
            self.hold_back(current)?;
        }
        Ok(())
    }

    /// Orders `stream` after the work that `role` conflicts with. All that is queued there until the memory's next use
    /// then counts as such work, provided that the stream `lasts`, is a default one or stays the current one.
    pub fn open_use(&self, stream: StreamId, role: Role, lasts: bool) -> Result<()> {
        driver::check_present()?;
        let gpu = self.gpu();
        // Any thread may come to record the mark. The legacy stream follows every per-thread one.
        let lane = gpu.lane(if stream.is_default() { StreamId::LEGACY } else { stream });
        let followed = self.history.before(role, Some(lane));
        self.order_after(&followed, stream)?;
        let mark = Mark::open(gpu.events(), lane);
        match stream {
            _ if lasts || stream.is_default() => {}
            _ if stream == gpu.current_stream() => current::add_open_mark(gpu.id() as usize, &mark),
            _ => mark.fix()?,
        }
        self.history.add(&mark, role, &followed);
        Ok(())
    }
}
