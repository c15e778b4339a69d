//! The GPU work that may still be queued on one piece of memory.

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::mark::Mark;
use super::stream_id::Lane;

pub type Marks = SmallVec<[Mark; 4]>;

/// Past this many entries, the finished ones are looked for. Only reads on many streams pile up.
const CROWDED: usize = 16;

/// What some work does to a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    /// Stands for a producer's writes. It orders as a write does, but the producer's memory need not outlive
    /// it.
    Import,
}

#[derive(Default)]
pub struct History(Mutex<State>);

#[derive(Default)]
struct State {
    entries: SmallVec<[Entry; 2]>,
    has_our_work: bool,
}

struct Entry {
    mark: Mark,
    writes: bool,
    /// A write that a later read follows. Whoever waits for the reads has waited for it too.
    is_implied: bool,
}

impl History {
    /// The history of a reused block, whose previous owner's work may still be queued.
    pub fn inherit(marks: Marks) -> Self {
        let unfinished = marks.into_iter().filter(|mark| !mark.has_ended());
        let entries = unfinished.map(|mark| Entry { mark, writes: true, is_implied: false }).collect();
        Self(Mutex::new(State { entries, has_our_work: true }))
    }

    /// The marks that work in `role` must follow.
    ///
    /// A read on a `lane` also follows the earlier reads there. That costs nothing if it is still the same
    /// stream, and lets the new mark stand for them even if it is not.
    pub fn before(&self, role: Role, lane: Option<Lane>) -> Marks {
        let conflicts = |entry: &&Entry| match role {
            Role::Read => entry.writes || Some(entry.mark.lane()) == lane,
            Role::Write | Role::Import => !entry.is_implied,
        };
        let state = self.0.lock();
        let marks = state.entries.iter().filter(conflicts).map(|entry| &entry.mark);
        marks.filter(|mark| !mark.has_succeeded()).cloned().collect()
    }

    /// Adds work that ends at `mark`, and forgets what it stands for among the marks that it `followed`.
    pub fn add(&self, mark: &Mark, role: Role, followed: &[Mark]) {
        let (mut state, mut writes) = (self.0.lock(), role != Role::Read);
        // Work in place names the memory twice.
        if let Some(position) = state.entries.iter().position(|entry| entry.mark == *mark) {
            writes |= state.entries.remove(position).writes;
        }
        // An import takes no turn, so a read that it has not followed may have come in meanwhile.
        let follows_all_reads = state.entries.iter().all(|entry| entry.writes || followed.contains(&entry.mark));
        state.entries.retain(|entry| {
            let is_followed = followed.contains(&entry.mark) || (writes && entry.is_implied && follows_all_reads);
            entry.is_implied |= is_followed && entry.writes;
            !(is_followed && (writes || !entry.writes)) && !entry.mark.has_succeeded()
        });
        state.entries.push(Entry { mark: mark.clone(), writes, is_implied: false });
        state.has_our_work |= role != Role::Import;
    }

    /// Keeps the history short when it is read on ever new streams. The next `add` drops what this finds
    /// done.
    pub fn look_for_finished(&self) {
        let state = self.0.lock();
        if state.entries.len() >= CROWDED {
            let oldest: Marks = state.entries.iter().take(4).map(|entry| entry.mark.clone()).collect();
            drop(state);
            oldest.iter().for_each(|mark| _ = mark.poll());
        }
    }

    pub fn forget_ended(&self, among: &[Mark]) {
        self.0.lock().entries.retain(|entry| !(entry.mark.has_ended() && among.contains(&entry.mark)));
    }

    /// The marks that the memory must outlive.
    pub fn take_unfinished(&mut self) -> Marks {
        let State { entries, has_our_work } = std::mem::take(self.0.get_mut());
        let last = entries.into_iter().filter(|entry| has_our_work && !entry.is_implied);
        last.map(|entry| entry.mark).inspect(Mark::close).filter(|mark| !mark.has_ended()).collect()
    }
}
