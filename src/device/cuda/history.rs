//! The GPU work that may still be queued on one piece of memory.

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::event::Mark;
use super::stream_id::Lane;

pub type Marks = SmallVec<[Mark; 4]>;

/// Past this many entries, the finished ones are looked for. Only reads on many streams pile up.
const CROWDED: usize = 16;

/// What some work does to a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    /// Stands for a producer's writes. It orders as a write does, but the producer's memory need not outlive it.
    Import,
}

#[derive(Default)]
pub struct History(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    marks: SmallVec<[(Mark, Role); 2]>,
    has_our_work: bool,
}

impl History {
    /// The history of a reused block, whose previous owner's work may still be queued.
    pub fn inherit(marks: Marks) -> Self {
        let marks = marks.into_iter().filter(|mark| !mark.has_ended()).map(|mark| (mark, Role::Write));
        Self(Mutex::new(Entries { marks: marks.collect(), has_our_work: true }))
    }

    /// The marks that work in `role` must follow.
    ///
    /// A read on a `lane` also follows the earlier reads there. That costs nothing if it is still the same
    /// stream, and lets the new mark stand for them even if it is not.
    pub fn before(&self, role: Role, lane: Option<Lane>) -> Marks {
        let entries = self.0.lock();
        let conflicts = |(mark, theirs): &&(Mark, Role)| {
            (role != Role::Read || *theirs != Role::Read || Some(mark.lane()) == lane)
                && !mark.has_succeeded()
        };
        entries.marks.iter().filter(conflicts).map(|(mark, _)| mark.clone()).collect()
    }

    /// Adds work that ends at `mark`, and forgets what it stands for among the marks that it `followed`.
    pub fn add(&self, mark: &Mark, role: Role, followed: &[Mark]) {
        let mut entries = self.0.lock();
        entries.marks.retain(|(earlier, theirs)| {
            let is_covered = (role != Role::Read || *theirs == Role::Read) && followed.contains(earlier);
            !is_covered && !earlier.has_succeeded()
        });
        entries.marks.push((mark.clone(), role));
        entries.has_our_work |= role != Role::Import;
    }

    /// Keeps the history short when it is read on ever new streams. The next `add` drops what this finds done.
    pub fn look_for_finished(&self) {
        let entries = self.0.lock();
        if entries.marks.len() >= CROWDED {
            let oldest: Marks = entries.marks.iter().take(4).map(|(mark, _)| mark.clone()).collect();
            drop(entries);
            oldest.iter().for_each(|mark| _ = mark.poll());
        }
    }

    pub fn forget_ended(&self, among: &[Mark]) {
        self.0.lock().marks.retain(|(mark, _)| !(mark.has_ended() && among.contains(mark)));
    }

    /// The marks that the memory must outlive.
    pub fn take_unfinished(&mut self) -> Marks {
        let Entries { marks, has_our_work } = std::mem::take(self.0.get_mut());
        marks.into_iter().map(|(mark, _)| mark).filter(|mark| has_our_work && !mark.has_ended()).collect()
    }
}
