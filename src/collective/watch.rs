//! Finds ranks that wait for each other in different process groups, as when one skips a backward pass and goes on to
//! sum its loss. Each group has its own communicator, so no round ever shows that.
//!
//! A rank that has waited long tells all others what it waits for, in an all-gather on one more communicator. That ends
//! only once every rank has done so. A rank's report may be old by then. But if the next all-gather has the same
//! reports, all ranks were in those waits at one moment, and waits in two different groups can never end.

use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};

use super::mpi::{AllGather, Communicator};
use crate::error::{Result, bail};

/// How long a wait lasts before its first report, and between two. A round that all ranks have joined ends far sooner.
const PATIENCE: Duration = Duration::from_secs(1);

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
struct Report {
    /// A number for the wait, from 1. It is 0 for a rank that is about to finalize MPI.
    wait: u64,
    group: u64,
    /// The action of the call's fingerprint, padded with NULs.
    action: [u8; 32],
}

impl Report {
    /// Completes the sentence "rank 1 ...".
    fn describe(&self) -> String {
        let action = String::from_utf8_lossy(&self.action).trim_end_matches('\0').to_owned();
        if self.group == 0 { action } else { format!("{action} in number {}", self.group) }
    }
}

/// One wait for a round.
pub struct Wait<'a> {
    group: u64,
    action: &'a str,
    /// 0 until the first report.
    number: u64,
    /// When the wait began or was last reported.
    since: Option<Instant>,
}

impl<'a> Wait<'a> {
    /// `group` is a number that the process group has on all ranks.
    pub fn new(group: u64, action: &'a str) -> Self {
        Self { group, action, number: 0, since: None }
    }

    pub fn is_due(&mut self) -> bool {
        self.number != 0 || self.since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
    }
}

pub struct Watch {
    communicator: Communicator,
    pending: Option<AllGather<Report>>,
    /// The result of the last all-gather.
    last: Vec<Report>,
    waits: u64,
}

impl Watch {
    pub fn new(communicator: Communicator) -> Self {
        Self { communicator, pending: None, last: Vec::new(), waits: 0 }
    }

    /// Advances without blocking, and fails on every rank if `wait` can never end.
    pub fn check(&mut self, wait: &mut Wait) -> Result<()> {
        if wait.number == 0 {
            self.waits += 1;
            wait.number = self.waits;
        }
        if self.pending.is_none() && wait.since.is_some_and(|since| since.elapsed() > PATIENCE) {
            let mut action = [0; 32];
            action.iter_mut().zip(wait.action.bytes()).for_each(|(to, byte)| *to = byte);
            self.report(Report { wait: wait.number, group: wait.group, action });
        }
        let Some(before) = self.receive() else { return Ok(()) };
        wait.since = Some(Instant::now());
        if before != self.last || before[self.communicator.rank()].wait != wait.number {
            return Ok(());
        }
        let mut waiting = before.iter().enumerate().filter(|(_, report)| report.wait != 0);
        let (rank, first) = waiting.next().expect("this rank waits");
        let Some((other, second)) = waiting.find(|(_, report)| report.group != first.group) else { return Ok(()) };
        bail!(
            Deadlock,
            "the ranks wait for each other in different stores or tables: rank {rank} {}, but rank {other} {}, \
             counting in the order of their making; every rank must make the same calls in the same order",
            first.describe(),
            second.describe()
        )
    }

    /// Advances without blocking, and returns whether all ranks are here, with no all-gather left in flight.
    pub fn poll_close(&mut self) -> bool {
        if self.pending.is_none() {
            self.report(Report::zeroed());
        }
        self.receive().is_some() && self.last.iter().all(|report| report.wait == 0)
    }

    fn report(&mut self, report: Report) {
        self.pending = Some(self.communicator.start_all_gather(&[report]));
    }

    /// If the all-gather has ended, keeps its result and returns the one before.
    fn receive(&mut self) -> Option<Vec<Report>> {
        let mut done = self.pending.take_if(|pending| pending.is_done())?;
        Some(std::mem::replace(&mut self.last, done.wait().to_vec()))
    }
}
