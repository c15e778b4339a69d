//! Collective calls among the ranks of an MPI job, in which a failure on one rank is an error on all and never a hang.
//!
//! A client joins a [`ProcessGroup`], and makes each collective call inside [`ProcessGroup::run`]:
//!
//! 1. [`Call::agree`] compares a [`Fingerprint`] of the call across the ranks, or spreads one rank's error.
//! 2. [`Call::count_rows`] exchanges the sizes of any row-sparse values.
//! 3. [`Call::transfer`] checks that every rank has its memory, and only then moves the data. [`DenseSums`] and
//!    [`RowSum`] are ready-made parts of a [`Transfer`].
//!
//! [`Ranks`] has the steps of a call that sends each rank something else, and works in a process that is alone too.

#[allow(unsafe_code)]
mod mpi;

mod launcher;
mod search;

mod call;
mod channel;
mod checksum;
mod fingerprint;
mod ranks;
mod session;
mod watch;

mod dense;
mod reduce;
mod sparse;
pub mod staging;

pub use call::{Call, Transfer};
pub use checksum::Checksum;
pub use dense::{DenseSums, Term};
pub use fingerprint::Fingerprint;
pub use mpi::Communicator;
pub use ranks::Ranks;
pub use session::ProcessGroup;
pub use sparse::RowSum;

/// The words with which error messages refer to the object that owns a [`ProcessGroup`].
pub struct Client {
    /// The object, as in "rank 1 freed the {noun}".
    pub noun: &'static str,
    /// What the object can do without the other ranks, as in "a forked child may {local_verb}".
    pub local_verb: &'static str,
}
