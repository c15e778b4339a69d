//! The dependency graph: a FIFO queue of requests per variable, granted to many readers or to one writer at a time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use slotmap::{Key, KeyData, SlotMap, new_key_type};
use smallvec::SmallVec;

use super::failures::{Poison, PoisonState};
use super::variable::{Access, Effect, Use, Var, VarKey};
use crate::platform::prefetch::prefetch;

new_key_type! {
    struct RequestKey;
}

/// Identifies a request, and is never reused. Earlier requests sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId {
    pub serial: u64,
    key: RequestKey,
}

impl RequestId {
    pub fn to_words(self) -> [u64; 2] {
        [self.serial, self.key.data().as_ffi()]
    }

    pub fn from_words([serial, key]: [u64; 2]) -> Self {
        Self { serial, key: KeyData::from_ffi(key).into() }
    }
}

/// The queue and poison of one variable. It exists only while the variable has requests or poison.
#[derive(Default)]
struct VarState {
    /// The number of requests that the variable is granted to. Threads that hold it without a request count as one.
    holders: usize,
    /// Whether the holder is a writer.
    writing: bool,
    /// The holders, along with former holders that have not been swept out yet.
    granted: SmallVec<[RequestId; 1]>,
    /// The requests that wait for the variable, earliest first.
    queue: VecDeque<(RequestId, Access)>,
    /// The serial of the last request that named the variable.
    last_serial: u64,
    poison: Option<Poison>,
    /// The variable was dropped, so its poison matters only to the requests that are already queued.
    orphaned: bool,
    /// The variable's share of [`Graph::new_bytes`].
    new_bytes: usize,
    /// The variable's memory, if a task is queued on it and another process may map it too. Otherwise empty.
    maybe_shared: Range<usize>,
}

impl VarState {
    fn is_compatible(&self, access: Access) -> bool {
        self.holders == 0 || (access == Access::Read && !self.writing)
    }

    fn grant(&mut self, request: RequestId, access: Access) {
        if self.holders == 0 {
            self.granted.clear();
        }
        self.granted.push(request);
        self.holders += 1;
        self.writing = access == Access::Write;
    }

    fn position(&self, request: RequestId) -> Option<usize> {
        self.queue.binary_search_by_key(&request, |entry| entry.0).ok()
    }

    fn is_needed(&self) -> bool {
        self.holders > 0
            || (!self.orphaned && self.poison.as_ref().is_some_and(|poison| poison.state != PoisonState::Reported))
    }
}

struct Node<R> {
    serial: u64,
    /// Three fit without an allocation, as a binary operator needs.
    uses: SmallVec<[(VarKey, Access, Effect); 3]>,
    /// The number of its variables that have yet to be granted. At 0 the request is ready.
    blocked_on: usize,
    request: R,
}

/// Orders requests, each with a payload `R`, by the variables that they read and write.
#[derive(Default)]
pub struct Graph<R> {
    vars: SlotMap<VarKey, VarState>,
    nodes: SlotMap<RequestKey, Node<R>>,
    /// The serial of the newest request.
    pub last_serial: u64,
    /// The serial of the newest request when the graph was last empty.
    emptied_at: u64,
    /// The bytes that may be alive only because tasks are queued on them. A variable that was already in use before the
    /// graph last emptied is not counted: the caller evidently keeps it, as with a model's weights.
    pub new_bytes: usize,
}

/// When the graph empties after holding more requests than this, it frees its node storage.
const KEPT_NODES: usize = 1 << 17;

impl<R> Graph<R> {
    /// Adds a request behind all others. A variable that is named twice counts once, as written if either use writes.
    pub fn add(&mut self, uses: &[Use], request: R) -> RequestId {
        self.last_serial += 1;
        let serial = self.last_serial;
        let key = self.nodes.insert(Node { serial, uses: SmallVec::new(), blocked_on: 0, request });
        let id = RequestId { serial, key };
        self.prefetch_around(id);
        let node = &mut self.nodes[key];
        for access in [Access::Write, Access::Read] {
            for Use { var, effect, .. } in uses.iter().filter(|used| used.access == access) {
                let mut key = var.key();
                if !self.vars.contains_key(key) {
                    let held = var.holders.track();
                    let (holders, writing) = (held.is_some().into(), held == Some(Access::Write));
                    key = self.vars.insert(VarState { holders, writing, ..VarState::default() });
                    var.set_key(key);
                }
                let state = &mut self.vars[key];
                if std::mem::replace(&mut state.last_serial, serial) == serial {
                    continue;
                }
                node.uses.push((key, access, *effect));
                if state.queue.is_empty() && state.is_compatible(access) {
                    state.grant(id, access);
                } else {
                    state.queue.push_back((id, access));
                    node.blocked_on += 1;
                }
            }
        }
        id
    }

    /// Counts the memory that the newest request, a task, keeps alive while it is queued.
    pub fn count_memory(&mut self, uses: &[Use]) {
        for used in uses {
            let state = &mut self.vars[used.var.key()];
            if used.var.first_task(self.last_serial) > self.emptied_at && state.new_bytes == 0 {
                state.new_bytes = used.memory.len();
                self.new_bytes = self.new_bytes.saturating_add(state.new_bytes);
            }
            if used.may_be_shared {
                state.maybe_shared = used.memory.clone();
            }
        }
    }

    /// The address ranges of the request's variables that another process may map too.
    pub fn maybe_shared(&self, id: RequestId) -> impl Iterator<Item = &Range<usize>> {
        self.uses(id).iter().map(|used| &self.vars[used.0].maybe_shared).filter(|range| !range.is_empty())
    }

    /// Removes a request, ready or not, and calls `on_ready` for each request that becomes ready as a result.
    pub fn remove(&mut self, id: RequestId, mut on_ready: impl FnMut(RequestId, &R)) -> Option<R> {
        self.node(id)?;
        self.prefetch_around(id);
        let node = self.nodes.remove(id.key)?;
        for &(key, ..) in &node.uses {
            let state = &mut self.vars[key];
            match (node.blocked_on > 0).then(|| state.position(id)).flatten() {
                Some(position) => drop(state.queue.remove(position)),
                None => state.holders -= 1,
            }
            self.grant_next(key, &mut on_ready);
        }
        if self.nodes.is_empty() {
            self.emptied_at = self.last_serial;
            if self.nodes.capacity() > KEPT_NODES {
                self.nodes = SlotMap::with_key();
            }
        }
        Some(node.request)
    }

    /// As [`Self::remove`], for the threads that held the variable when its first request was added.
    pub fn end_hold(&mut self, var: &Var, mut on_ready: impl FnMut(RequestId, &R)) {
        self.vars[var.key()].holders -= 1;
        self.grant_next(var.key(), &mut on_ready);
    }

    /// Grants a variable to the requests at the front of its queue that can have it now.
    #[inline(always)]
    fn grant_next(&mut self, key: VarKey, on_ready: &mut impl FnMut(RequestId, &R)) {
        let state = &mut self.vars[key];
        // Overlapping readers may keep `holders` above 0 for ever. Sweeping in bulk keeps each removal cheap.
        if state.granted.len() > 2 * state.holders + 8 {
            state.granted.retain(|id| self.nodes.get(id.key).is_some_and(|node| node.serial == id.serial));
        }
        while let Some(&(next, access)) = state.queue.front()
            && state.is_compatible(access)
        {
            state.queue.pop_front();
            state.grant(next, access);
            let waiter = &mut self.nodes[next.key];
            waiter.blocked_on -= 1;
            if waiter.blocked_on == 0 {
                on_ready(next, &waiter.request);
            }
        }
        if state.holders == 0 {
            self.new_bytes = self.new_bytes.saturating_sub(std::mem::take(&mut state.new_bytes));
        }
        if !state.is_needed() {
            self.vars.remove(key);
        }
    }

    /// Prefetches the nodes near `id`. In a long queue they are the next to be used, and are in another core's cache.
    fn prefetch_around(&self, id: RequestId) {
        const AHEAD: usize = 4;
        if self.nodes.len() > 8 * AHEAD {
            let here = std::ptr::from_ref(&self.nodes[id.key]);
            prefetch(here.wrapping_add(AHEAD).cast(), size_of::<Node<R>>());
            prefetch(here.wrapping_sub(AHEAD).cast(), size_of::<Node<R>>());
        }
    }

    fn node(&self, id: RequestId) -> Option<&Node<R>> {
        self.nodes.get(id.key).filter(|node| node.serial == id.serial)
    }

    fn uses(&self, id: RequestId) -> &[(VarKey, Access, Effect)] {
        self.node(id).map_or(&[], |node| &node.uses)
    }

    pub fn get(&self, id: RequestId) -> Option<&R> {
        self.node(id).map(|node| &node.request)
    }

    pub fn get_mut(&mut self, id: RequestId) -> Option<&mut R> {
        self.nodes.get_mut(id.key).filter(|node| node.serial == id.serial).map(|node| &mut node.request)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &R)> {
        self.nodes.iter().map(|(key, node)| (RequestId { serial: node.serial, key }, &node.request))
    }

    /// Whether all of the request's variables are granted to it.
    pub fn is_ready(&self, id: RequestId) -> bool {
        self.node(id).is_some_and(|node| node.blocked_on == 0)
    }

    /// Whether no request and no poison stands in the way of these uses. A thread's hold still may.
    pub fn is_grantable(&self, uses: &[Use]) -> bool {
        uses.iter().all(|Use { var, access, .. }| {
            let clear =
                |state: &VarState| state.queue.is_empty() && state.is_compatible(*access) && state.poison.is_none();
            self.vars.get(var.key()).is_none_or(clear)
        })
    }

    /// Whether the request names any of these variables.
    pub fn touches(&self, id: RequestId, uses: &[Use]) -> bool {
        self.uses(id).iter().any(|(key, ..)| uses.iter().any(|used| used.var.key() == *key))
    }

    /// Whether one of the two requests writes a variable that the other uses.
    pub fn conflict(&self, one: RequestId, other: RequestId) -> bool {
        let others = self.uses(other);
        self.uses(one).iter().any(|a| others.iter().any(|b| a.0 == b.0 && a.1.conflicts_with(b.1)))
    }

    /// Searches the requests that must end before `id` is ready, and returns the first `Some` that `find` gives.
    ///
    /// A variable's holders are tried before its queue, which usually saves walking a long queue.
    /// `links` adds edges: each pairs a running task with a request that must end before the task can.
    pub fn find_ahead<T>(
        &self,
        id: RequestId,
        links: &[(RequestId, RequestId)],
        find: impl Fn(RequestId, &R) -> Option<T>,
    ) -> Option<T> {
        let (mut seen, mut requests, mut queues) = (HashSet::new(), vec![id], Vec::new());
        // For each variable whose holders have been added to the search, how much of its queue has been too.
        let mut added_to = HashMap::new();
        loop {
            while let Some(next) = requests.pop() {
                let Some(node) = self.node(next).filter(|_| seen.insert(next)) else { continue };
                if let Some(found) = (next != id).then(|| find(next, &node.request)).flatten() {
                    return Some(found);
                }
                if node.blocked_on == 0 {
                    requests.extend(links.iter().filter(|link| link.0 == next).map(|link| link.1));
                }
                for &(key, access, _) in &node.uses {
                    let state = &self.vars[key];
                    let Some(position) = state.position(next) else { continue };
                    queues.push((key, access, position));
                    added_to.entry(key).or_insert_with(|| {
                        requests.extend(&state.granted);
                        0
                    });
                }
            }
            let (key, access, position) = queues.pop()?;
            let start = added_to.get_mut(&key).expect("the holders were added");
            let ahead = self.vars[key].queue.range(position.min(*start)..position);
            // A reader does not wait for the readers directly ahead of it.
            let blocking = ahead.rev().skip_while(|entry| !entry.1.conflicts_with(access));
            requests.extend(blocking.map(|entry| entry.0).inspect(|_| *start += 1));
        }
    }

    pub fn variables(&self, id: RequestId) -> impl Iterator<Item = (VarKey, Access)> {
        self.uses(id).iter().map(|used| (used.0, used.1))
    }

    /// For each request that is not ready, the nearest requests that it waits for and that `is_wanted`.
    pub fn directly_ahead(&self, is_wanted: impl Fn(&R) -> bool) -> HashMap<RequestId, Vec<RequestId>> {
        /// An unwanted writer stands for this many of those ahead of it at most, which keeps the result linear in size.
        const INHERITED: usize = 8;
        let mut ahead = HashMap::<_, Vec<_>>::new();
        for state in self.vars.values().filter(|state| !state.queue.is_empty()) {
            let is_wanted = |id: &RequestId| self.get(*id).is_some_and(&is_wanted);
            let holders = state.granted.iter().copied().filter(is_wanted).collect();
            let (mut writers, mut readers) = if state.writing { (holders, Vec::new()) } else { (Vec::new(), holders) };
            for &(id, access) in &state.queue {
                let nearest = if access == Access::Write && !readers.is_empty() { &readers } else { &writers };
                ahead.entry(id).or_default().extend(nearest);
                match access {
                    Access::Read => readers.extend(Some(id).filter(is_wanted)),
                    Access::Write if is_wanted(&id) => (writers, readers) = (vec![id], Vec::new()),
                    Access::Write => {
                        (writers, readers) = (nearest.iter().take(INHERITED).copied().collect(), Vec::new())
                    }
                }
            }
        }
        ahead
    }

    /// Visits the poison, if any, of each variable that the request names.
    pub fn visit_poison(&mut self, id: RequestId, mut visit: impl FnMut(&mut Option<Poison>, Access, &mut Effect)) {
        let Some(node) = self.nodes.get_mut(id.key).filter(|node| node.serial == id.serial) else { return };
        for (key, access, effect) in &mut node.uses {
            visit(&mut self.vars[*key].poison, *access, effect);
        }
    }

    /// Visits every poisoned variable, and returns whether any is still poisoned afterwards.
    pub fn visit_all_poison(&mut self, mut visit: impl FnMut(&mut Poison)) -> bool {
        self.vars.retain(|_, state| {
            state.poison.iter_mut().for_each(&mut visit);
            state.is_needed()
        });
        self.vars.values().any(|state| state.poison.is_some())
    }

    /// The variable's poison. `None` while a request that may write the variable is unfinished.
    pub fn settled_poison(&self, var: &Var) -> Option<&Poison> {
        let is_settled = |state: &&VarState| state.queue.is_empty() && state.is_compatible(Access::Read);
        self.vars.get(var.key()).filter(is_settled)?.poison.as_ref()
    }

    /// Marks the variable as idle if the graph has no state for it, so that later waits and holds need no lock.
    pub fn refresh(&self, var: &Var) {
        if !self.vars.contains_key(var.key()) {
            var.set_idle();
        }
    }

    /// Records that a variable is being dropped.
    pub fn forget(&mut self, key: VarKey) {
        if let Some(state) = self.vars.get_mut(key) {
            state.orphaned = true;
            if !state.is_needed() {
                self.vars.remove(key);
            }
        }
    }
}
