//! How the ranks make sure that they are all making the same call, and can finish it, before any data moves.
//!
//! Each step gathers one small note from every rank. All then hold the same notes, and so reach the same verdict.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};

use super::mpi::{Communicator, Parting};
use crate::error::{Error, ErrorKind, Result, error};
use crate::ndarray::{Dense, with_bytes};

/// Ranks with another protocol disagree on every call. Change it with any message's layout or order.
const PROTOCOL: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Note {
    digest: u64,
    /// The kind of the rank's error, or 0.
    failure: u32,
    has_rows: u16,
    has_left: u16,
}

/// What a rank is about to do.
pub struct Agenda<'a> {
    digest: u64,
    /// Whether it has a sparse value.
    has_rows: bool,
    /// Completes "rank 1 ...", once for the call and once for each key. It runs only if the ranks disagree.
    describe: Box<dyn Fn() -> Vec<String> + 'a>,
}

impl<'a> Agenda<'a> {
    pub fn only(call: &'static str) -> Self {
        Self::new(call, &[], |(): &()| (), |()| String::new())
    }

    /// Ranks agree if they have the same `call`, and the same `identity` for each of `items`.
    pub fn new<T, I: Hash>(
        call: &'static str,
        items: &'a [T],
        identity: impl Fn(&'a T) -> I,
        describe: fn(&T) -> String,
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        (PROTOCOL, call, items.len()).hash(&mut hasher);
        items.iter().for_each(|item| identity(item).hash(&mut hasher));
        let describe = move || {
            let keys = items.iter().map(|item| format!("{call} {}", describe(item)));
            [call.into()].into_iter().chain(keys).chain([format!("{call} no further key")]).collect()
        };
        Self { digest: hasher.finish(), has_rows: false, describe: Box::new(describe) }
    }

    pub fn with_rows(self, has_rows: bool) -> Self {
        Self { has_rows, ..self }
    }
}

/// The steps of one call.
pub struct Meeting<'a> {
    communicator: &'a Communicator,
    has_rows: bool,
    departure: Option<Error>,
}

pub fn say_farewell(communicator: Communicator) -> Parting {
    communicator.part(bytes_of(&Note { has_left: 1, ..Note::zeroed() }))
}

impl<'a> Meeting<'a> {
    pub fn new(communicator: &'a Communicator) -> Self {
        Self { communicator, has_rows: false, departure: None }
    }

    pub fn communicator(&self) -> &'a Communicator {
        self.communicator
    }

    /// Why the ranks can never meet again, if one has said farewell.
    pub fn into_departure(self) -> Option<Error> {
        self.departure
    }

    fn gather<T: Pod>(&self, own: &[T]) -> Vec<T> {
        let mut all = vec![T::zeroed(); own.len() * self.communicator.size()];
        self.communicator.gather(cast_slice(own), cast_slice_mut(&mut all));
        all
    }

    /// Waits for all ranks. Fails on all of them if one has failed or left, or if their agendas differ.
    pub fn agree(&mut self, own: Result<Agenda>) -> Result<()> {
        let notes = self.gather(&[match &own {
            Ok(agenda) => Note { digest: agenda.digest, has_rows: agenda.has_rows.into(), ..Note::zeroed() },
            Err(error) => Note { failure: error.kind() as u32, ..Note::zeroed() },
        }]);
        if let Some(rank) = notes.iter().position(|note| note.has_left != 0) {
            let why = error!(System, "rank {rank} has left: it freed the store, fell behind, or is exiting");
            return Err(self.departure.insert(why).clone());
        }
        if let Some(rank) = notes.iter().position(|note| note.failure != 0) {
            let message = self.hear(rank, || own.as_ref().err().map(Error::to_string).unwrap_or_default());
            let theirs = Error::new(kind_of(notes[rank].failure), format_args!("on rank {rank}: {message}"));
            return Err(own.err().unwrap_or(theirs));
        }
        if let Some(rank) = notes.iter().position(|note| note.digest != notes[0].digest) {
            return Err(self.explain(rank, &own?));
        }
        self.has_rows = notes.iter().any(|note| note.has_rows != 0);
        Ok(())
    }

    /// The text that `speaker` has.
    fn hear(&self, speaker: usize, text: impl FnOnce() -> String) -> String {
        let mut text = if self.communicator.rank() == speaker { text().into_bytes() } else { Vec::new() };
        text.resize(self.gather(&[text.len()])[speaker], 0);
        self.communicator.broadcast(speaker, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    fn explain(&self, rank: usize, own: &Agenda) -> Error {
        let [first, other] = [0, rank].map(|speaker| self.hear(speaker, || (own.describe)().join("\n")));
        match first.lines().zip(other.lines()).find(|(first, other)| first != other) {
            Some((first, other)) => {
                error!(Value, "the ranks disagree: rank 0 {first}, but rank {rank} {other}")
            }
            None => {
                error!(Value, "ranks 0 and {rank} run different builds of mxbridge; install one everywhere")
            }
        }
    }

    /// After [`Self::agree`], given how many rows each value has here or `None` for a dense one: for each value, how
    /// many it has on each rank, or `None` if it is dense on any.
    pub fn count_rows(&self, own: impl ExactSizeIterator<Item = Option<usize>>) -> Vec<Option<Vec<usize>>> {
        const DENSE: usize = usize::MAX;
        let values = own.len();
        if !self.has_rows {
            return vec![None; values];
        }
        let all = self.gather(&own.map(|count| count.unwrap_or(DENSE)).collect::<Vec<_>>());
        let of_value = |value| all[value..].iter().step_by(values).map(|&n| (n != DENSE).then_some(n)).collect();
        (0..values).map(of_value).collect()
    }

    /// Has the ranks agree that each has what it needs, and only then lends the plan the bytes of the host arrays
    /// that it reads and writes. That cannot fail, so the ranks succeed or fail as one.
    pub fn transfer<P: Transfer>(&mut self, plan: Result<P>) -> Result<P> {
        let mut has_met = false;
        let outcome = plan.and_then(|mut plan| {
            let (inputs, outputs) = plan.arrays();
            with_bytes(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs), |inputs, outputs| {
                has_met = true;
                self.agree(Ok(Agenda::only("is ready")))?;
                plan.run(self.communicator, inputs, outputs);
                Ok(())
            })?;
            Ok(plan)
        });
        match outcome {
            Err(error) if !has_met => Err(self.agree(Err(error)).expect_err("this rank has failed")),
            outcome => outcome,
        }
    }
}

/// The movement of one call's data, with all the memory for it.
pub trait Transfer {
    /// Contiguous host arrays: those that it reads, and those that it writes.
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>);

    /// Gets their bytes, in the same order.
    fn run(&mut self, communicator: &Communicator, inputs: Vec<&[u8]>, outputs: Vec<&mut [u8]>);
}

/// Another rank's kind of error, so that all ranks raise the same exception.
fn kind_of(code: u32) -> ErrorKind {
    use ErrorKind::*;
    let kinds = [Value, Handle, Index, Type, Key, Memory, Buffer, Unsupported, Device, System, Operation, Deadlock];
    kinds.into_iter().find(|kind| *kind as u32 == code).unwrap_or(Internal)
}
