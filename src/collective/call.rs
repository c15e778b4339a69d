//! The protocol of one collective call. Before any data moves, the ranks check that all are making the same call and
//! can finish it.
//!
//! A *round* is an all-gather of one small [`Header`] from every rank. All ranks then hold the same headers, and so
//! draw the same [`RoundResult`] from them.
//!
//! Only the first round of a call can wait long, so only the first can be interrupted. The next message is always
//! another round, perhaps after an all-gather of row counts. So an interrupted rank can send its [`LeaveNotice`]
//! without knowing what the other ranks go on to do.

use std::fmt::Display;

use bytemuck::{Pod, Zeroable};

use super::mpi::{AllGather, Communicator, sleep_interruptibly};
use super::watch::Wait;
use super::{Client, Fingerprint};
use crate::error::{Error, ErrorDetail, ErrorKind, Result, error};
use crate::interrupt;
use crate::ndarray::{Dense, with_bytes};

/// What one rank contributes to a round.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    /// The checksum of the rank's fingerprint, or the length of a text that the rank is about to broadcast.
    value: u64,
    /// The kind of the rank's error, or 0.
    failure: u16,
    failure_detail: u16,
    has_rows: u16,
    has_left: u16,
}

impl Header {
    /// Decodes another rank's error, so that all ranks raise the same exception.
    fn to_error(self, message: impl Display) -> Error {
        let kind = ErrorKind::of_failure(self.failure.into());
        let details = [ErrorDetail::FileNotFound, ErrorDetail::GraphCapture];
        let detail = details.into_iter().find(|detail| *detail as u16 == self.failure_detail);
        Error::new(kind, message).with_detail(detail.unwrap_or(ErrorDetail::None))
    }
}

/// The conclusion from one round's headers. Where several ranks qualify, it names the lowest.
enum RoundResult {
    Left(usize),
    Failed(usize),
    DiffersFromFirst(usize),
    Agreed { has_rows: bool },
}

impl RoundResult {
    fn of(headers: &[Header]) -> Self {
        let first = |test: &dyn Fn(&Header) -> bool| headers.iter().position(test);
        (first(&|header| header.has_left != 0).map(Self::Left))
            .or_else(|| first(&|header| header.failure != 0).map(Self::Failed))
            .or_else(|| first(&|header| header.value != headers[0].value).map(Self::DiffersFromFirst))
            .unwrap_or(Self::Agreed { has_rows: headers.iter().any(|header| header.has_rows != 0) })
    }
}

/// How a call that waits long finds out that it never can end.
#[derive(Clone, Copy)]
pub(super) struct Watcher<'a> {
    /// A number that the process group has on all ranks.
    pub group: u64,
    pub check: &'a dyn Fn(&mut Wait) -> Result<()>,
}

/// One collective call in progress.
pub struct Call<'a> {
    pub communicator: &'a Communicator,
    client: &'a Client,
    watcher: Watcher<'a>,
    /// Whether any rank has a row-sparse item, as the latest [`Self::agree`] found.
    has_rows: bool,
    pub(super) close_reason: Option<CloseReason>,
}

/// Why a communicator can take no further call.
pub enum CloseReason {
    /// Another rank has left, as all ranks now know.
    RankLeft(Error),
    /// This rank was interrupted or found a deadlock, and has yet to tell the others.
    StoppedWaiting(LeaveNotice),
}

impl<'a> Call<'a> {
    pub(super) fn new(communicator: &'a Communicator, client: &'a Client, watcher: Watcher<'a>) -> Self {
        Self { communicator, client, watcher, has_rows: false, close_reason: None }
    }

    /// Runs a round, which waits for all ranks. It fails on every rank if any has left or passes an error, or if the
    /// fingerprints differ.
    ///
    /// After an error of kind `Interrupted`, this rank must leave the group, since the other ranks have not been told.
    pub fn agree(&mut self, own: Result<Fingerprint>) -> Result<()> {
        let header = match &own {
            Ok(own) => Header { value: own.checksum.finish(), has_rows: own.has_rows.into(), ..Header::zeroed() },
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error.clone()),
            Err(error) => {
                Header { failure: error.kind() as u16, failure_detail: error.detail() as u16, ..Header::zeroed() }
            }
        };
        let item_count = own.as_ref().map_or(0, |own| own.item_count);
        let mut round = self.communicator.start_all_gather(&[header]);
        let mut wait = Wait::new(self.watcher.group, own.as_ref().map_or("has failed", |own| own.action));
        let is_done = || Ok(round.is_done() || (wait.is_due() && (self.watcher.check)(&mut wait).map(|()| false)?));
        if let Err(cause) = sleep_interruptibly(is_done) {
            self.close_reason = Some(CloseReason::StoppedWaiting(LeaveNotice::AfterRound { round, item_count }));
            return Err(cause);
        }
        let headers = round.wait();
        match RoundResult::of(headers) {
            RoundResult::Left(rank) => Err(self.note_rank_left(rank)),
            RoundResult::Failed(rank) => {
                let message = self.broadcast_text(rank, own.as_ref().err().map(Error::to_string).unwrap_or_default());
                own?;
                Err(headers[rank].to_error(format_args!("on rank {rank}: {}", message?)))
            }
            RoundResult::DiffersFromFirst(rank) => Err(self.disagreement(rank, &own?)?),
            RoundResult::Agreed { has_rows } => {
                self.has_rows = has_rows;
                Ok(())
            }
        }
    }

    /// Runs a later round of the call, which spreads any rank's error and cannot be interrupted.
    pub fn confirm<T>(&mut self, own: Result<T>) -> Result<T> {
        let ready = own.as_ref().map(|_| Fingerprint::new("is ready")).map_err(Clone::clone);
        interrupt::suppressed(|| self.agree(ready)).and(own)
    }

    fn note_rank_left(&mut self, rank: usize) -> Error {
        let noun = self.client.noun;
        let why =
            error!(System, "rank {rank} has left: it freed the {noun}, was interrupted, fell behind, or is exiting");
        self.close_reason = Some(CloseReason::RankLeft(why.clone()));
        why
    }

    /// Gives every rank the `text` of the rank `sender`.
    pub(super) fn broadcast_text(&mut self, sender: usize, text: String) -> Result<String> {
        let mut text = if self.communicator.rank() == sender { text.into_bytes() } else { Vec::new() };
        let mut round = self.communicator.start_all_gather(&[Header { value: text.len() as u64, ..Header::zeroed() }]);
        let headers = round.wait();
        if let RoundResult::Left(rank) = RoundResult::of(headers) {
            return Err(self.note_rank_left(rank));
        }
        text.resize(headers[sender].value as usize, 0);
        self.communicator.broadcast(sender, &mut text);
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// The error that says how the fingerprint of `rank` differs from that of rank 0.
    fn disagreement(&mut self, rank: usize, own: &Fingerprint) -> Result<Error> {
        let (first, other) = (self.broadcast_text(0, own.describe())?, self.broadcast_text(rank, own.describe())?);
        Ok(match first.lines().zip(other.lines()).find(|(first, other)| first != other) {
            Some((first, other)) => error!(Value, "the ranks disagree: rank 0 {first}, but rank {rank} {other}"),
            None => error!(Value, "ranks 0 and {rank} run different builds of mxbridge; install one everywhere"),
        })
    }

    /// Exchanges row counts, right after [`Self::agree`]. `own` has each item's number of rows on this rank, or `None`
    /// for a dense item. The result has each item's counts by rank, or `None` if the item is dense on any rank.
    pub fn count_rows(&self, own: impl ExactSizeIterator<Item = Option<usize>>) -> Vec<Option<Vec<usize>>> {
        const DENSE: usize = usize::MAX;
        let item_count = own.len();
        if !self.has_rows {
            return vec![None; item_count];
        }
        let mut gather =
            self.communicator.start_all_gather(&own.map(|count| count.unwrap_or(DENSE)).collect::<Vec<_>>());
        let all = gather.wait();
        let of_item = |item| all[item..].iter().step_by(item_count).map(|&n| (n != DENSE).then_some(n)).collect();
        (0..item_count).map(of_item).collect()
    }

    /// Builds a plan, waits for its arrays, and runs a round to check that every rank got that far. Only then does it
    /// run the plan, which cannot fail. So the transfer happens on all ranks or on none.
    pub fn transfer<P: Transfer>(&mut self, plan: impl FnOnce() -> Result<P>) -> Result<P> {
        interrupt::suppressed(|| {
            let mut has_sent_header = false;
            let outcome = plan().and_then(|mut plan| {
                let (inputs, outputs) = plan.arrays();
                with_bytes(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs), |inputs, outputs| {
                    has_sent_header = true;
                    self.confirm(Ok(()))?;
                    plan.run(self.communicator, inputs, outputs);
                    Ok(())
                })?;
                Ok(plan)
            });
            match outcome {
                Err(error) if !has_sent_header => Err(self.agree(Err(error)).expect_err("this rank has failed")),
                outcome => outcome,
            }
        })
    }
}

/// The data movement of one call, with all the memory that it needs.
pub trait Transfer {
    /// The arrays that [`Self::run`] reads, and the arrays that it writes. All are contiguous and on the host.
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>);

    /// Moves the data. `inputs` and `outputs` are the bytes of [`Self::arrays`], in the same order.
    fn run(&mut self, communicator: &Communicator, inputs: Vec<&[u8]>, outputs: Vec<&mut [u8]>);
}

/// A rank's last header, which the other ranks receive in their next round. Sending it never blocks.
pub enum LeaveNotice {
    /// The notice must wait for the round in which this rank was interrupted.
    AfterRound { round: AllGather<Header>, item_count: usize },
    /// The notice is in flight. If the other ranks expect row counts first, `counts` sends them zeros.
    Sent { counts: Option<AllGather<usize>>, round: AllGather<Header> },
}

impl LeaveNotice {
    /// `item_count` is the number of row counts that the other ranks expect first, if they expect any.
    pub fn send(communicator: &Communicator, item_count: Option<usize>) -> Self {
        let counts = item_count.map(|item_count| communicator.start_all_gather(&vec![0_usize; item_count]));
        Self::Sent { counts, round: communicator.start_all_gather(&[Header { has_left: 1, ..Header::zeroed() }]) }
    }

    /// Advances without blocking, and returns whether all ranks know that the communicator is closed.
    pub fn poll(&mut self, communicator: &Communicator) -> bool {
        match self {
            Self::Sent { counts, round } => counts.as_mut().is_none_or(AllGather::is_done) && round.is_done(),
            Self::AfterRound { round, item_count } => {
                if round.is_done() {
                    *self = match RoundResult::of(round.wait()) {
                        RoundResult::Left(_) => return true,
                        RoundResult::Agreed { has_rows: true } => Self::send(communicator, Some(*item_count)),
                        _ => Self::send(communicator, None),
                    };
                }
                false
            }
        }
    }
}
