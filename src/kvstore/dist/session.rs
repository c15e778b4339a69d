//! This process's part in the job: starting MPI or joining the program's, and leaving so that no rank waits in vain.

use std::ffi::c_int;
use std::sync::Arc;

use once_cell::race::OnceBox;
use parking_lot::Mutex;

use super::channel::Channel;
use super::collective::{Collective, Proposal};
use super::mpi::{Library, sleep_until};
use super::{launcher, search};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::interrupt;
use crate::kvstore::lock::{Lock, Reentry};
use crate::platform::at_exit_with_status;

static SESSION: OnceBox<Session> = OnceBox::new();

/// The library, if we started MPI and so must finalize it.
static OURS: OnceBox<&Library> = OnceBox::new();

/// Fails in a child of the process that first called this, even one that was forked while MPI was starting.
fn check_not_forked() -> Result<()> {
    static RANK_PROCESS: OnceBox<u32> = OnceBox::new();
    let process = std::process::id();
    ensure!(
        *RANK_PROCESS.get_or_init(|| Box::new(process)) == process,
        Unsupported,
        "this process is a fork of a rank, and MPI does not carry over; it may pull, but the rank must do the rest"
    );
    Ok(())
}

pub struct Session {
    library: &'static Library,
    pub rank: usize,
    pub size: usize,
    /// Where the ranks agree to make a store.
    world: Arc<Channel>,
    /// That one and each store's, until all ranks know that it is closed.
    channels: Mutex<Vec<Arc<Channel>>>,
}

impl Session {
    /// The session and a channel for a new store, unless this process is the whole job. Every rank must call this.
    pub fn join() -> Result<Option<(&'static Self, Arc<Channel>)>> {
        static JOINING: Lock = Lock::new();
        let _alone = JOINING.acquire(Reentry::Refused)?;
        if SESSION.get().is_none()
            && let Some(library) = search::find()?
        {
            let session = Self::start(Box::leak(Box::new(library)))?;
            SESSION.get_or_init(|| Box::new(session));
        }
        match SESSION.get().filter(|session| session.size > 1) {
            None => launcher::check_alone().map(|()| None),
            Some(session) => Ok(Some((session, session.open()?))),
        }
    }

    fn start(library: &'static Library) -> Result<Self> {
        check_not_forked()?;
        if !library.is_initialized() {
            library.start();
            OURS.get_or_init(|| Box::new(library));
            // Registered after MPI's own handlers, so it runs before them.
            at_exit_with_status(finalize_if_ours);
        }
        library.check_usable()?;
        library.before_finalize(|| SESSION.get().into_iter().for_each(Self::close_all));
        let ((rank, size), world) = (library.rank_and_size(), Arc::new(Channel::new(library.duplicate_world())));
        Ok(Self { library, rank, size, channels: Mutex::new(vec![world.clone()]), world })
    }

    /// Fails unless this thread may use MPI. It takes no lock, which a fork could have left held.
    fn check_usable(&self) -> Result<()> {
        check_not_forked()?;
        self.library.check_usable()
    }

    fn open(&self) -> Result<Arc<Channel>> {
        self.tidy();
        self.run(&self.world, |collective| {
            collective.agree(Ok(Proposal::only("creates a store")))?;
            // A rank that was interrupted in the first round says so in the second.
            interrupt::suppressed(|| collective.agree(Ok(Proposal::only("is ready"))))?;
            let channel = Arc::new(Channel::new(collective.communicator().duplicate()));
            self.channels.lock().push(channel.clone());
            channel.finish_opening();
            Ok(channel)
        })
    }

    /// Runs one call's rounds, and leaves the channel if they are interrupted.
    pub fn run<T>(&self, channel: &Arc<Channel>, work: impl FnOnce(&mut Collective) -> Result<T>) -> Result<T> {
        self.check_usable()?;
        channel.run(work).inspect_err(|error| match error.kind() {
            ErrorKind::Interrupted => self.leave(channel, error),
            _ => self.tidy(),
        })
    }

    /// Abandons a channel because of a fault on this rank, and sees to it that the others find out.
    ///
    /// Messages move only while a thread is in MPI, and the program may not call again for long. So a thread of our
    /// own drives them, if MPI allows one.
    pub fn leave(&self, channel: &Arc<Channel>, cause: &Error) {
        let is_news =
            channel.abandon(error!(System, "this rank has left the others, after an earlier call failed: {cause}"));
        self.tidy();
        if is_news && self.check_usable().is_ok() && self.library.allows_concurrent_threads() {
            let channel = channel.clone();
            // Without the thread, the messages move in this rank's next call or at its exit.
            let thread = std::thread::Builder::new().name("mxbridge-leave".into());
            drop(thread.spawn(move || sleep_until(|| channel.poll_close())));
        }
    }

    /// Closes the channels that are abandoned, if this thread may, and waits for no other rank.
    pub fn tidy(&self) {
        if self.check_usable().is_ok() {
            self.poll_close_all();
        }
    }

    /// Returns whether all channels are closed. All are visited, since other ranks may be waiting on any one.
    fn poll_close_all(&self) -> bool {
        let mut channels = self.channels.lock();
        channels.retain(|channel| !channel.poll_close());
        channels.is_empty()
    }

    /// Abandons every channel, and waits until each other rank has either done so too, or found out.
    fn close_all(&self) {
        for channel in self.channels.lock().iter() {
            channel.abandon(error!(System, "MPI has been finalized"));
        }
        sleep_until(|| self.poll_close_all());
    }
}

/// Finalizing waits for all ranks. A rank that has failed, or is cut off in mid-call, just exits, which has the
/// launcher end the job at once.
fn finalize_if_ours(status: c_int) {
    if let Some(library) = OURS.get()
        && check_not_forked().is_ok()
        && status == 0
        && library.check_usable().is_ok()
        && !SESSION.get().is_some_and(|session| session.channels.lock().iter().any(|channel| channel.is_in_call()))
    {
        library.finalize();
    }
}
