//! This process's part in the job: starting MPI or joining the program's, and leaving so that no rank waits in vain.

use std::ffi::c_int;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::channel::Channel;
use super::meeting::Agenda;
use super::mpi::{Library, sleep_until};
use super::{launcher, search};
use crate::error::{Result, ensure};
use crate::platform::at_exit_with_status;

static SESSION: OnceCell<Session> = OnceCell::new();

/// The library, and the process, if we started MPI and so must finalize it.
static OURS: OnceCell<(&Library, u32)> = OnceCell::new();

pub struct Session {
    library: &'static Library,
    process: u32,
    /// Where the ranks agree to make a store.
    world: Channel,
    /// Each store's, until all ranks know that it is closed.
    channels: Mutex<Vec<Arc<Channel>>>,
}

impl Session {
    /// The session, unless this process is the whole job.
    pub fn join() -> Result<Option<&'static Self>> {
        static JOINING: Mutex<()> = Mutex::new(());
        let _alone = SESSION.get().is_none().then(|| JOINING.lock());
        if SESSION.get().is_none()
            && let Some(library) = search::find()?
        {
            let session = Self::start(Box::leak(Box::new(library)))?;
            SESSION.get_or_init(|| session);
        }
        match SESSION.get().filter(|session| session.world.size > 1) {
            None => launcher::check_alone().map(|()| None),
            session => Ok(session),
        }
    }

    fn start(library: &'static Library) -> Result<Self> {
        let process = std::process::id();
        if !library.was_started() {
            library.start();
            OURS.get_or_init(|| (library, process));
            // Registered after MPI's own handlers, so it runs before them.
            at_exit_with_status(finalize_if_ours);
        }
        library.check_usable()?;
        library.before_finalize(|| SESSION.get().into_iter().for_each(Self::leave));
        Ok(Self { library, process, world: Channel::new(library.world()), channels: Mutex::default() })
    }

    /// Fails unless this thread may use MPI. It takes no lock, which a fork could have left held.
    pub fn check_usable(&self) -> Result<()> {
        ensure!(
            self.process == std::process::id(),
            Unsupported,
            "this process is a fork of a rank, and MPI does not carry over; it may pull, but the rank must do the rest"
        );
        self.library.check_usable()
    }

    /// A channel for a new store, which every rank must ask for.
    pub fn open(&self) -> Result<Arc<Channel>> {
        self.check_usable()?;
        self.tidy();
        let channel = self.world.meet(|meeting| {
            meeting.agree(Ok(Agenda::only("creates a store")))?;
            Ok(Arc::new(Channel::new(meeting.communicator().duplicate())))
        })?;
        self.channels.lock().push(channel.clone());
        Ok(channel)
    }

    /// Closes the channels whose stores are gone, if this thread may, and waits for no other rank.
    pub fn tidy(&self) {
        if self.check_usable().is_ok() {
            self.channels.lock().retain(|channel| !(channel.is_abandoned() && channel.close()));
        }
    }

    fn any_channel(&self, test: impl Fn(&Channel) -> bool) -> bool {
        // All are visited: other ranks may be waiting on any one.
        self.channels.lock().iter().fold(test(&self.world), |found, channel| test(channel) | found)
    }

    /// Closes every channel, and waits until each other rank has either done so too, or found out.
    fn leave(&self) {
        sleep_until(|| !self.any_channel(|channel| !channel.close()));
    }
}

/// Finalizing waits for all ranks. A rank that has failed, or is cut off in mid-call, just exits, which has the
/// launcher end the job at once.
fn finalize_if_ours(status: c_int) {
    if let Some((library, process)) = OURS.get()
        && *process == std::process::id()
        && status == 0
        && library.check_usable().is_ok()
        && !SESSION.get().is_some_and(|session| session.any_channel(Channel::is_busy))
    {
        library.finalize();
    }
}
