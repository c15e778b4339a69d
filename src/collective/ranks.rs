//! The steps of a collective call that sends each rank something else. In a process that is alone they send nothing.
//!
//! A call starts with [`Ranks::agree`]. Each later step takes this rank's part as a `Result` and starts with a round,
//! so an error on one rank ends the call on all.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Call, Fingerprint, ProcessGroup};
use crate::error::Result;
use crate::io::zeros;

pub struct Ranks<'a, 'call>(Option<&'a mut Call<'call>>);

impl Ranks<'_, '_> {
    /// Runs one collective call on `group`, or in this process alone.
    pub fn run<T>(group: Option<&ProcessGroup>, work: impl FnOnce(&mut Ranks) -> Result<T>) -> Result<T> {
        match group {
            Some(group) => group.run(|call| work(&mut Ranks(Some(call)))),
            None => work(&mut Ranks(None)),
        }
    }

    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |call| call.communicator.rank())
    }

    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |call| call.communicator.size())
    }

    /// Waits for all ranks, and fails unless they have the same `action` and `detail`. An error reads "rank 1 {action}
    /// with {detail}". An interrupt ends the wait.
    pub fn agree<T>(&mut self, own: Result<T>, action: &str, detail: impl FnOnce(&T) -> String) -> Result<T> {
        let Some(call) = &mut self.0 else { return own };
        let detail = own.as_ref().map(detail).map_err(Clone::clone);
        call.agree(detail.as_ref().map_err(Clone::clone).map(|detail| match Fingerprint::new(action) {
            plain if detail.is_empty() => plain,
            plain => plain.with_detail(detail),
        }))?;
        own
    }

    /// Fails on all ranks if `own` is an error on any.
    pub fn confirm<T>(&mut self, own: Result<T>) -> Result<T> {
        match &mut self.0 {
            Some(call) => call.confirm(own),
            None => own,
        }
    }

    /// Gives every rank the `text` of rank 0.
    pub fn text_of_first(&mut self, text: String) -> Result<String> {
        match &mut self.0 {
            Some(call) => call.broadcast_text(0, text),
            None => Ok(text),
        }
    }

    /// Gives every rank the number of each rank.
    pub fn all_gather(&mut self, own: usize) -> Result<Vec<usize>> {
        self.exchange_counts(&vec![own; self.size()])
    }

    /// Sends `counts[r]` to each rank `r`, and returns what each sent to this one.
    pub fn exchange_counts(&mut self, counts: &[usize]) -> Result<Vec<usize>> {
        let ones = vec![1; self.size()];
        self.all_to_all(Ok(counts), 1, &ones, &ones)
    }

    /// Sends the next `sent[r]` rows of `own` to each rank `r`. Returns the `received[r]` rows of each, in rank order.
    pub fn all_to_all<T: Pod + Default>(
        &mut self,
        own: Result<impl AsRef<[T]>>,
        width: usize,
        sent: &[usize],
        received: &[usize],
    ) -> Result<Vec<T>> {
        let buffers = own.and_then(|own| Ok((own, zeros::<T>(received.iter().sum::<usize>() * width)?)));
        let ((own, mut all), row_bytes) = (self.confirm(buffers)?, width * size_of::<T>());
        let (mut from, mut to) = (cast_slice::<T, u8>(own.as_ref()), cast_slice_mut::<T, u8>(&mut all));
        let sends = sent.iter().map(|rows| from.split_off(..rows * row_bytes).expect("the rows were counted"));
        let receives = received.iter().map(|rows| to.split_off_mut(..rows * row_bytes).expect("there is room"));
        let (mut sends, mut receives) = (Vec::from_iter(sends.enumerate()), Vec::from_iter(receives.enumerate()));
        receives.remove(self.rank()).1.copy_from_slice(sends.remove(self.rank()).1);
        // Each rank starts with the one after it, so that they do not all send to the same rank first.
        sends.rotate_left(self.rank());
        if let Some(call) = &self.0 {
            call.communicator.exchange(sends, receives);
        }
        Ok(all)
    }

    /// Overwrites `bytes` with those of the rank `sender`. The ranks must have confirmed that they have the memory.
    pub fn broadcast(&self, sender: usize, bytes: &mut [u8]) {
        self.0.iter().for_each(|call| call.communicator.broadcast(sender, bytes));
    }
}
