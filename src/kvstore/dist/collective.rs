//! How the ranks make sure that they are all making the same call, and can finish it, before any data moves.
//!
//! Each round gathers one small vote from every rank. All then hold the same votes, and so reach the same verdict.
//!
//! Only the first round of a call can wait long, so only that one can be interrupted. What follows it is always another
//! round of votes, perhaps after a gather of row counts. A rank that has given up the call can therefore send its
//! [`Departure`] without knowing what the others go on to do.

use std::fmt::Display;
use std::hash::Hash;

use bytemuck::{Pod, Zeroable};

use super::mpi::{Communicator, Gather, sleep_interruptibly};
use crate::error::{Error, ErrorKind, Result, error};
use crate::interrupt;
use crate::kvstore::checksum::Checksum;
use crate::ndarray::{Dense, with_bytes};

/// Ranks with another protocol disagree on every call. Change it with any message's layout or order.
const PROTOCOL: u32 = 2;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Vote {
    /// The checksum of the rank's proposal, or the length of a text that it is about to send.
    word: u64,
    /// The kind of the rank's error, or 0.
    failure: u32,
    has_rows: u16,
    has_left: u16,
}

/// What one round's votes amount to. Each rank named is the lowest that it could be.
enum Verdict {
    Left(usize),
    Failed(usize),
    DiffersFromFirst(usize),
    Agreed { has_rows: bool },
}

impl Verdict {
    fn of(votes: &[Vote]) -> Self {
        let first = |test: &dyn Fn(&Vote) -> bool| votes.iter().position(test);
        (first(&|vote| vote.has_left != 0).map(Self::Left))
            .or_else(|| first(&|vote| vote.failure != 0).map(Self::Failed))
            .or_else(|| first(&|vote| vote.word != votes[0].word).map(Self::DiffersFromFirst))
            .unwrap_or(Self::Agreed { has_rows: votes.iter().any(|vote| vote.has_rows != 0) })
    }
}

/// What a rank is about to do.
pub struct Proposal<'a> {
    call: &'static str,
    checksum: Checksum,
    keys: usize,
    /// Whether it has a sparse value.
    has_rows: bool,
    /// Describes each key. It runs only if the ranks disagree.
    describe_keys: Box<dyn Fn() -> Vec<String> + 'a>,
    detail: Option<&'a dyn Display>,
}

impl<'a> Proposal<'a> {
    /// `call` completes "rank 1 ...".
    pub fn only(call: &'static str) -> Self {
        Self::new(call, &[], |(): &()| (), |()| String::new())
    }

    /// Ranks agree if they have the same `call`, and the same `identity` for each of `keys`.
    pub fn new<T, I: Hash>(
        call: &'static str,
        keys: &'a [T],
        identity: impl Fn(&'a T) -> I,
        describe: fn(&T) -> String,
    ) -> Self {
        let mut checksum = Checksum::default();
        checksum.add((PROTOCOL, call, keys.len()));
        keys.iter().for_each(|key| checksum.add(identity(key)));
        let describe_keys = Box::new(move || keys.iter().map(describe).collect());
        Self { call, checksum, keys: keys.len(), has_rows: false, describe_keys, detail: None }
    }

    pub fn with_rows(self, has_rows: bool) -> Self {
        Self { has_rows, ..self }
    }

    /// Adds one more thing that must be the same on all ranks.
    pub fn with_detail(mut self, detail: &'a (impl Hash + Display)) -> Self {
        self.checksum.add(detail);
        Self { detail: Some(detail), ..self }
    }

    /// Lines that each complete "rank 1 ...".
    fn describe(&self) -> String {
        let parts = (self.describe_keys)().into_iter().chain(["no further key".into()]);
        let parts = parts.chain(self.detail.map(|detail| format!("with {detail}")));
        [self.call.into()].into_iter().chain(parts.map(|part| format!("\n{} {part}", self.call))).collect()
    }
}

/// The rounds of one call.
pub struct Collective<'a> {
    communicator: &'a Communicator,
    has_rows: bool,
    ending: Option<Ending>,
}

/// Why a communicator can be used for no further call.
pub enum Ending {
    /// Another rank has left, as all ranks now know.
    RankLeft(Error),
    /// This rank was interrupted, and has yet to tell the others.
    Interrupted(Departure),
}

impl<'a> Collective<'a> {
    pub fn new(communicator: &'a Communicator) -> Self {
        Self { communicator, has_rows: false, ending: None }
    }

    pub fn communicator(&self) -> &'a Communicator {
        self.communicator
    }

    pub fn into_ending(self) -> Option<Ending> {
        self.ending
    }

    /// Waits for all ranks. Fails on all of them if one has failed or left, or if their proposals differ.
    ///
    /// After an error of kind `Interrupted`, this rank must leave: the others have not been told.
    pub fn agree(&mut self, own: Result<Proposal>) -> Result<()> {
        let (vote, keys) = match &own {
            Ok(own) => {
                (Vote { word: own.checksum.finish(), has_rows: own.has_rows.into(), ..Vote::zeroed() }, own.keys)
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error.clone()),
            Err(error) => (Vote { failure: error.kind() as u32, ..Vote::zeroed() }, 0),
        };
        let mut round = self.communicator.start_gather(&[vote]);
        if let Err(interrupt) = sleep_interruptibly(|| round.is_done()) {
            self.ending = Some(Ending::Interrupted(Departure::AfterRound { round, keys }));
            return Err(interrupt);
        }
        let votes = round.wait();
        match Verdict::of(votes) {
            Verdict::Left(rank) => Err(self.note_departure(rank)),
            Verdict::Failed(rank) => {
                let message = self.text_of(rank, || own.as_ref().err().map(Error::to_string).unwrap_or_default());
                own?;
                Err(Error::new(kind_of(votes[rank].failure), format_args!("on rank {rank}: {}", message?)))
            }
            Verdict::DiffersFromFirst(rank) => Err(self.disagreement(rank, &own?)?),
            Verdict::Agreed { has_rows } => {
                self.has_rows = has_rows;
                Ok(())
            }
        }
    }

    fn note_departure(&mut self, rank: usize) -> Error {
        let why =
            error!(System, "rank {rank} has left: it freed the store, was interrupted, fell behind, or is exiting");
        self.ending = Some(Ending::RankLeft(why.clone()));
        why
    }

    /// The text that `speaker` has.
    fn text_of(&mut self, speaker: usize, text: impl FnOnce() -> String) -> Result<String> {
        let mut text = if self.communicator.rank() == speaker { text().into_bytes() } else { Vec::new() };
        let mut round = self.communicator.start_gather(&[Vote { word: text.len() as u64, ..Vote::zeroed() }]);
        let votes = round.wait();
        if let Verdict::Left(rank) = Verdict::of(votes) {
            return Err(self.note_departure(rank));
        }
        text.resize(votes[speaker].word as usize, 0);
        self.communicator.broadcast(speaker, &mut text);
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// The error that says how the proposal of `rank` differs from that of rank 0.
    fn disagreement(&mut self, rank: usize, own: &Proposal) -> Result<Error> {
        let (first, other) = (self.text_of(0, || own.describe())?, self.text_of(rank, || own.describe())?);
        Ok(match first.lines().zip(other.lines()).find(|(first, other)| first != other) {
            Some((first, other)) => error!(Value, "the ranks disagree: rank 0 {first}, but rank {rank} {other}"),
            None => error!(Value, "ranks 0 and {rank} run different builds of mxbridge; install one everywhere"),
        })
    }

    /// After [`Self::agree`], given how many rows each key has here or `None` for a dense one: for each key, how
    /// many it has on each rank, or `None` if it is dense on any.
    pub fn count_rows(&self, own: impl ExactSizeIterator<Item = Option<usize>>) -> Vec<Option<Vec<usize>>> {
        const DENSE: usize = usize::MAX;
        let keys = own.len();
        if !self.has_rows {
            return vec![None; keys];
        }
        let mut gather = self.communicator.start_gather(&own.map(|count| count.unwrap_or(DENSE)).collect::<Vec<_>>());
        let all = gather.wait();
        let of_key = |key| all[key..].iter().step_by(keys).map(|&n| (n != DENSE).then_some(n)).collect();
        (0..keys).map(of_key).collect()
    }

    /// Has the ranks agree that each has what it needs, and only then lends the plan the bytes of the host arrays
    /// that it reads and writes. That cannot fail, so the ranks succeed or fail as one.
    pub fn transfer<P: Transfer>(&mut self, plan: impl FnOnce() -> Result<P>) -> Result<P> {
        interrupt::suppressed(|| {
            let mut has_voted = false;
            let outcome = plan().and_then(|mut plan| {
                let (inputs, outputs) = plan.arrays();
                with_bytes(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs), |inputs, outputs| {
                    has_voted = true;
                    self.agree(Ok(Proposal::only("is ready")))?;
                    plan.run(self.communicator, inputs, outputs);
                    Ok(())
                })?;
                Ok(plan)
            });
            match outcome {
                Err(error) if !has_voted => Err(self.agree(Err(error)).expect_err("this rank has failed")),
                outcome => outcome,
            }
        })
    }
}

/// The movement of one call's data, with all the memory for it.
pub trait Transfer {
    /// Contiguous host arrays: those that it reads, and those that it writes.
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>);

    /// Gets their bytes, in the same order.
    fn run(&mut self, communicator: &Communicator, inputs: Vec<&[u8]>, outputs: Vec<&mut [u8]>);
}

/// A rank's last vote, which tells the others in their next round that it has left. It never waits for them.
pub enum Departure {
    /// The vote has to follow a round that the rank gave up, in a call with this many keys.
    AfterRound { round: Gather<Vote>, keys: usize },
    /// With the row counts that the others expect first, if they do.
    Sent { counts: Option<Gather<usize>>, round: Gather<Vote> },
}

impl Departure {
    pub fn new(communicator: &Communicator) -> Self {
        Self::after_counts(communicator, None)
    }

    fn after_counts(communicator: &Communicator, keys: Option<usize>) -> Self {
        let counts = keys.map(|keys| communicator.start_gather(&vec![0_usize; keys]));
        Self::Sent { counts, round: communicator.start_gather(&[Vote { has_left: 1, ..Vote::zeroed() }]) }
    }

    /// Makes what progress it can, and returns whether all ranks know that the communicator is done with.
    pub fn poll(&mut self, communicator: &Communicator) -> bool {
        match self {
            Self::Sent { counts, round } => counts.as_mut().is_none_or(Gather::is_done) && round.is_done(),
            Self::AfterRound { round, keys } => {
                if round.is_done() {
                    *self = match Verdict::of(round.wait()) {
                        Verdict::Left(_) => return true,
                        Verdict::Agreed { has_rows: true } => Self::after_counts(communicator, Some(*keys)),
                        _ => Self::new(communicator),
                    };
                }
                false
            }
        }
    }
}

/// Another rank's kind of error, so that all ranks raise the same exception.
fn kind_of(code: u32) -> ErrorKind {
    use ErrorKind::*;
    let kinds = [Value, Handle, Index, Type, Key, Memory, Buffer, Unsupported, Device, System, Operation, Deadlock];
    kinds.into_iter().find(|kind| *kind as u32 == code).unwrap_or(Internal)
}
