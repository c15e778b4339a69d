//! The ordering rule: on each variable, readers share, writers are alone, and all go in the order they came.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use slotmap::{Key, KeyData, SlotMap, new_key_type};
use smallvec::SmallVec;

use super::failures::{Mark, State};
use super::variable::{Access, Effect, RecordKey, Use, Var};
use crate::platform::prefetch::prefetch;

new_key_type! {
    struct JobKey;
}

/// Names one job for ever. Earlier jobs sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId {
    serial: u64,
    key: JobKey,
}

impl JobId {
    pub fn serial(self) -> u64 {
        self.serial
    }

    pub fn to_words(self) -> [u64; 2] {
        [self.serial, self.key.data().as_ffi()]
    }

    pub fn from_words([serial, key]: [u64; 2]) -> Self {
        Self { serial, key: KeyData::from_ffi(key).into() }
    }
}

struct Record {
    /// How many jobs have their turn, and whether that is one writer.
    holders: usize,
    writing: bool,
    /// The jobs that have their turn, among some that have ended.
    admitted: SmallVec<[JobId; 1]>,
    /// The jobs that wait for theirs, earliest first.
    queue: VecDeque<(JobId, Access)>,
    /// The serial of the last job that named the variable.
    newest: u64,
    mark: Option<Mark>,
    /// The variable is gone, so nobody can ask for a mark.
    orphaned: bool,
    /// The variable's part of [`Graph::new_bytes`].
    new_bytes: usize,
    /// Its addresses, if another process may have them too and a task is queued on it.
    maybe_shared: Range<usize>,
}

impl Record {
    fn new() -> Self {
        let (admitted, queue, maybe_shared) = Default::default();
        Self {
            holders: 0,
            writing: false,
            admitted,
            queue,
            newest: 0,
            mark: None,
            orphaned: false,
            new_bytes: 0,
            maybe_shared,
        }
    }

    fn has_room_for(&self, access: Access) -> bool {
        self.holders == 0 || (access == Access::Read && !self.writing)
    }

    fn admit(&mut self, job: JobId, access: Access) {
        if self.holders == 0 {
            self.admitted.clear();
        }
        self.admitted.push(job);
        self.holders += 1;
        self.writing = access == Access::Write;
    }

    fn position(&self, job: JobId) -> Option<usize> {
        self.queue.binary_search_by_key(&job, |entry| entry.0).ok()
    }

    fn is_needed(&self) -> bool {
        self.holders > 0 || (!self.orphaned && self.mark.as_ref().is_some_and(|mark| mark.state != State::Reported))
    }
}

struct Node<J> {
    serial: u64,
    uses: SmallVec<[(RecordKey, Access, Effect); 2]>,
    /// On how many variables it still waits for its turn.
    missing: usize,
    job: J,
}

/// Jobs of type `J` on variables, each of which can carry a failure's mark.
pub struct Graph<J> {
    records: SlotMap<RecordKey, Record>,
    nodes: SlotMap<JobKey, Node<J>>,
    serial: u64,
    /// The serial of the newest job when there last were none left.
    emptied_at: u64,
    new_bytes: usize,
}

/// After a burst of more jobs than this, their memory is given back.
const KEPT_NODES: usize = 1 << 17;

impl<J> Graph<J> {
    pub fn new() -> Self {
        Self { records: SlotMap::with_key(), nodes: SlotMap::with_key(), serial: 0, emptied_at: 0, new_bytes: 0 }
    }

    /// Adds a job behind all others. A variable that is named twice counts once, as written if either says so.
    #[inline(always)]
    pub fn add(&mut self, uses: &[Use], job: J) -> JobId {
        self.serial += 1;
        let serial = self.serial;
        let key = self.nodes.insert(Node { serial, uses: SmallVec::new(), missing: 0, job });
        let id = JobId { serial, key };
        self.prefetch_around(id);
        let node = &mut self.nodes[key];
        for access in [Access::Write, Access::Read] {
            for Use { var, effect, .. } in uses.iter().filter(|used| used.access == access) {
                let mut key = var.key();
                if !self.records.contains_key(key) {
                    key = self.records.insert(Record::new());
                    var.set_key(key);
                }
                let record = &mut self.records[key];
                if std::mem::replace(&mut record.newest, serial) == serial {
                    continue;
                }
                node.uses.push((key, access, *effect));
                if record.queue.is_empty() && record.has_room_for(access) {
                    record.admit(id, access);
                } else {
                    record.queue.push_back((id, access));
                    node.missing += 1;
                }
            }
        }
        id
    }

    /// Notes the memory that the newest job keeps alive while it is queued.
    #[inline]
    pub fn note_memory(&mut self, uses: &[Use]) {
        for used in uses {
            let record = &mut self.records[used.var.key()];
            if used.var.first_task(self.serial) > self.emptied_at && record.new_bytes == 0 {
                record.new_bytes = used.memory.len();
                self.new_bytes = self.new_bytes.saturating_add(record.new_bytes);
            }
            if used.may_be_shared {
                record.maybe_shared = used.memory.clone();
            }
        }
    }

    /// The bytes that queued tasks may be alone in keeping alive. A variable that has outlived all jobs once is held by
    /// someone else, such as a model's weights are, and is left out.
    pub fn new_bytes(&self) -> usize {
        self.new_bytes
    }

    /// The memory of the job's variables that another process may have too.
    pub fn maybe_shared(&self, id: JobId) -> impl Iterator<Item = &Range<usize>> {
        self.uses(id).iter().map(|used| &self.records[used.0].maybe_shared).filter(|range| !range.is_empty())
    }

    /// Takes out a job, whether or not its turn has come, and tells `on_ready` of each whose turn comes now.
    pub fn remove(&mut self, id: JobId, mut on_ready: impl FnMut(JobId, &J)) -> Option<J> {
        self.node(id)?;
        self.prefetch_around(id);
        let node = self.nodes.remove(id.key)?;
        for &(key, ..) in &node.uses {
            let record = &mut self.records[key];
            match (node.missing > 0).then(|| record.position(id)).flatten() {
                Some(position) => drop(record.queue.remove(position)),
                None => record.holders -= 1,
            }
            // Readers may overlap for ever. Dropping the ended ones in bulk keeps each removal cheap.
            if record.admitted.len() > 2 * record.holders + 8 {
                record.admitted.retain(|job| self.nodes.get(job.key).is_some_and(|node| node.serial == job.serial));
            }
            while let Some(&(next, access)) = record.queue.front()
                && record.has_room_for(access)
            {
                record.queue.pop_front();
                record.admit(next, access);
                let waiter = &mut self.nodes[next.key];
                waiter.missing -= 1;
                if waiter.missing == 0 {
                    on_ready(next, &waiter.job);
                }
            }
            if record.holders == 0 {
                self.new_bytes = self.new_bytes.saturating_sub(std::mem::take(&mut record.new_bytes));
            }
            if !record.is_needed() {
                self.records.remove(key);
            }
        }
        if self.nodes.is_empty() {
            self.emptied_at = self.serial;
            if self.nodes.capacity() > KEPT_NODES {
                self.nodes = SlotMap::with_key();
            }
        }
        Some(node.job)
    }

    /// In a long line, the next jobs mostly lie beside this one, on either side, and in another core's cache.
    #[inline(always)]
    fn prefetch_around(&self, id: JobId) {
        const AHEAD: usize = 4;
        if self.nodes.len() > 8 * AHEAD {
            let here = std::ptr::from_ref(&self.nodes[id.key]);
            prefetch(here.wrapping_add(AHEAD).cast(), size_of::<Node<J>>());
            prefetch(here.wrapping_sub(AHEAD).cast(), size_of::<Node<J>>());
        }
    }

    fn node(&self, id: JobId) -> Option<&Node<J>> {
        self.nodes.get(id.key).filter(|node| node.serial == id.serial)
    }

    fn uses(&self, id: JobId) -> &[(RecordKey, Access, Effect)] {
        self.node(id).map_or(&[], |node| &node.uses)
    }

    pub fn job(&self, id: JobId) -> Option<&J> {
        self.node(id).map(|node| &node.job)
    }

    pub fn job_mut(&mut self, id: JobId) -> Option<&mut J> {
        self.nodes.get_mut(id.key).filter(|node| node.serial == id.serial).map(|node| &mut node.job)
    }

    /// The serial of the job that was added last.
    pub fn newest(&self) -> u64 {
        self.serial
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn jobs(&self) -> impl Iterator<Item = (JobId, &J)> {
        self.nodes.iter().map(|(key, node)| (JobId { serial: node.serial, key }, &node.job))
    }

    /// Whether the job has its turn on all its variables.
    pub fn is_ready(&self, id: JobId) -> bool {
        self.node(id).is_some_and(|node| node.missing == 0)
    }

    /// Whether a job with these uses would be ready at once, and meet no mark.
    pub fn is_clear(&self, uses: &[Use]) -> bool {
        uses.iter().all(|Use { var, access, .. }| {
            let clear =
                |record: &Record| record.queue.is_empty() && record.has_room_for(*access) && record.mark.is_none();
            self.records.get(var.key()).is_none_or(clear)
        })
    }

    /// Whether the job names any of these variables.
    pub fn touches(&self, id: JobId, uses: &[Use]) -> bool {
        self.uses(id).iter().any(|(key, ..)| uses.iter().any(|used| used.var.key() == *key))
    }

    /// Whether the two jobs cannot run together.
    pub fn conflict(&self, one: JobId, other: JobId) -> bool {
        let others = self.uses(other);
        self.uses(one).iter().any(|a| others.iter().any(|b| a.0 == b.0 && a.1.conflicts_with(b.1)))
    }

    /// Searches the jobs that must end before `id` is ready, and returns the first thing that `find` finds in one.
    ///
    /// The jobs that hold a variable are tried before those that queue for it, which in a long line saves the walk.
    /// Each of `links` is a running job and another one that it cannot end before.
    pub fn find_ahead<T>(
        &self,
        id: JobId,
        links: &[(JobId, JobId)],
        find: impl Fn(JobId, &J) -> Option<T>,
    ) -> Option<T> {
        let (mut seen, mut jobs, mut queues) = (HashSet::new(), vec![id], Vec::new());
        // For each variable whose holders were added, the position up to which its queue was.
        let mut added_to = HashMap::new();
        loop {
            while let Some(next) = jobs.pop() {
                let Some(node) = self.node(next).filter(|_| seen.insert(next)) else { continue };
                if let Some(found) = (next != id).then(|| find(next, &node.job)).flatten() {
                    return Some(found);
                }
                if node.missing == 0 {
                    jobs.extend(links.iter().filter(|link| link.0 == next).map(|link| link.1));
                }
                for &(key, access, _) in &node.uses {
                    let record = &self.records[key];
                    let Some(position) = record.position(next) else { continue };
                    queues.push((key, access, position));
                    added_to.entry(key).or_insert_with(|| {
                        jobs.extend(&record.admitted);
                        0
                    });
                }
            }
            let (key, access, position) = queues.pop()?;
            let start = added_to.get_mut(&key).expect("the holders were added");
            let ahead = self.records[key].queue.range(position.min(*start)..position);
            // Readers that stand together go together.
            let blocking = ahead.rev().skip_while(|entry| !entry.1.conflicts_with(access));
            jobs.extend(blocking.map(|entry| entry.0).inspect(|_| *start += 1));
        }
    }

    /// Visits the mark of each variable that the job names.
    pub fn visit_marks(&mut self, id: JobId, mut visit: impl FnMut(&mut Option<Mark>, Access, &mut Effect)) {
        let Some(node) = self.nodes.get_mut(id.key).filter(|node| node.serial == id.serial) else { return };
        for (key, access, effect) in &mut node.uses {
            visit(&mut self.records[*key].mark, *access, effect);
        }
    }

    /// Visits every mark, and returns whether any is left.
    pub fn visit_all_marks(&mut self, mut visit: impl FnMut(&mut Mark)) -> bool {
        self.records.retain(|_, record| {
            record.mark.iter_mut().for_each(&mut visit);
            record.is_needed()
        });
        self.records.values().any(|record| record.mark.is_some())
    }

    /// The variable's mark, unless a job that may write the variable has yet to end.
    pub fn settled_mark(&self, var: &Var) -> Option<&Mark> {
        let is_settled = |record: &&Record| record.queue.is_empty() && record.has_room_for(Access::Read);
        self.records.get(var.key()).filter(is_settled)?.mark.as_ref()
    }

    /// Lets the variable show that it is idle, if it is.
    pub fn refresh(&self, var: &Var) {
        if !self.records.contains_key(var.key()) {
            var.set_idle();
        }
    }

    /// Notes that a variable is being dropped.
    pub fn forget(&mut self, key: RecordKey) {
        if let Some(record) = self.records.get_mut(key) {
            record.orphaned = true;
            if !record.is_needed() {
                self.records.remove(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Uses = Vec<(usize, Access)>;

    fn conflict(one: &Uses, other: &Uses) -> bool {
        one.iter().any(|a| other.iter().any(|b| a.0 == b.0 && a.1.conflicts_with(b.1)))
    }

    /// The jobs that wait, however indirectly, for job number `from`.
    fn dependents(jobs: &[(JobId, Uses)], from: usize) -> Vec<usize> {
        (from + 1..jobs.len()).fold(vec![from], |mut found, later| {
            found.extend(found.iter().any(|earlier| conflict(&jobs[*earlier].1, &jobs[later].1)).then_some(later));
            found
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_job_is_ready_exactly_when_no_earlier_one_conflicts(
            steps in prop::collection::vec(
                (
                    prop::collection::vec((0..4_usize, prop::sample::select(&[Access::Read, Access::Write][..])), 0..4),
                    prop::option::of(any::<prop::sample::Index>()),
                ),
                1..25,
            )
        ) {
            let vars: [Var; 4] = Default::default();
            let (mut graph, mut jobs, mut told) = (Graph::<()>::new(), Vec::new(), HashSet::new());
            for (uses, victim) in steps {
                let named: Vec<_> = uses.iter().map(|&(var, access)| Use::new(&vars[var], access)).collect();
                let (clear, id) = (graph.is_clear(&named), graph.add(&named, ()));
                assert_eq!(clear, graph.is_ready(id));
                told.extend(clear.then_some(id));
                jobs.push((id, uses));
                if let Some(victim) = victim {
                    graph.remove(jobs.remove(victim.index(jobs.len())).0, |id, _| assert!(told.insert(id)));
                }
                for (position, (id, uses)) in jobs.iter().enumerate() {
                    let ready = !jobs[..position].iter().any(|earlier| conflict(&earlier.1, uses));
                    assert_eq!((graph.is_ready(*id), told.contains(id)), (ready, ready));
                    let newest = jobs.len() - 1;
                    let expected = dependents(&jobs, position).contains(&newest);
                    let found = graph.find_ahead(jobs[newest].0, &[], |ahead, _| (ahead == *id).then_some(()));
                    assert_eq!(found.is_some(), expected && position != newest);
                }
            }
            jobs.into_iter().for_each(|(id, _)| graph.remove(id, |_, _| ()).unwrap());
            assert!(graph.records.is_empty());
        }
    }
}
