//! Describes a collective call, so that the ranks can check that they are all making the same call.

use std::fmt::Display;
use std::hash::Hash;

use super::Checksum;

/// Ranks with another protocol version disagree on every call. Change it with any message's layout or order.
const PROTOCOL: u32 = 3;

/// What a rank is about to do. The ranks exchange only its checksum, and its description if the checksums differ.
pub struct Fingerprint<'a> {
    pub(super) action: &'a str,
    pub(super) checksum: Checksum,
    pub(super) item_count: usize,
    /// Whether any item is row-sparse on this rank.
    pub(super) has_rows: bool,
    describe_items: Box<dyn Fn() -> Vec<String> + 'a>,
    detail: Option<&'a dyn Display>,
}

impl<'a> Fingerprint<'a> {
    /// `action` completes the sentence "rank 1 ...", as "is at a barrier" does.
    pub fn new(action: &'a str) -> Self {
        let mut checksum = Checksum::default();
        checksum.add((PROTOCOL, action));
        Self { action, checksum, item_count: 0, has_rows: false, describe_items: Box::new(Vec::new), detail: None }
    }

    /// Adds the things that the call acts on. Each must have the same `identity` on all ranks. An error names an item
    /// by `noun` and then `describe`.
    pub fn with_items<T, I: Hash>(
        mut self,
        noun: &'a str,
        items: &'a [T],
        identity: impl Fn(&'a T) -> I,
        describe: fn(&T) -> String,
    ) -> Self {
        self.checksum.add(items.len());
        items.iter().for_each(|item| self.checksum.add(identity(item)));
        let lines = items.iter().map(move |item| format!("{noun} {}", describe(item)));
        let describe_items = Box::new(move || lines.clone().chain([format!("no further {noun}")]).collect());
        Self { item_count: items.len(), describe_items, ..self }
    }

    /// Says whether any item is row-sparse here. Ranks may differ in this. If it is true on any rank, every rank must
    /// call [`Call::count_rows`](super::Call::count_rows) next.
    pub fn with_rows(self, has_rows: bool) -> Self {
        Self { has_rows, ..self }
    }

    /// Adds one more value that must be the same on all ranks.
    pub fn with_detail(mut self, detail: &'a (impl Hash + Display)) -> Self {
        self.checksum.add(detail);
        Self { detail: Some(detail), ..self }
    }

    /// One line for the action, for each item and for the detail. Each line completes the sentence "rank 1 ...".
    pub(super) fn describe(&self) -> String {
        let parts = (self.describe_items)().into_iter().chain(self.detail.map(|detail| format!("with {detail}")));
        [self.action.into()].into_iter().chain(parts.map(|part| format!("\n{} {part}", self.action))).collect()
    }
}
