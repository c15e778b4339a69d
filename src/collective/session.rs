//! This process's membership of the MPI job: starting MPI, opening process groups, and leaving them so that no other
//! rank waits for ever.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use parking_lot::{Mutex, ReentrantMutex};

use super::channel::Channel;
use super::mpi::{Library, sleep_until};
use super::watch::{Wait, Watch};
use super::{Call, Client, Fingerprint, launcher, search};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::interrupt;
use crate::platform::sanitizers::Hidden;
use crate::platform::{PerProcess, at_exit_with_status};

static SESSION: OnceBox<Session> = OnceBox::new();

/// All ranks of the job, with a communicator that only one client uses. Dropping it leaves the group without waiting.
pub struct ProcessGroup {
    session: &'static Session,
    channel: Arc<Channel>,
    client: &'static Client,
}

impl ProcessGroup {
    /// Opens a group, starting MPI if need be. Every rank must call this. Returns `None` in a job of one process.
    pub fn join(client: &'static Client) -> Result<Option<Self>> {
        // A signal handler that joins during a wait below is refused by `Channel::run`.
        static JOINING: PerProcess<ReentrantMutex<()>> = PerProcess::new(ReentrantMutex::default);
        let _guard = interrupt::lock(JOINING.get())?;
        if SESSION.get().is_none()
            && let Some(library) = search::find()?
        {
            let session = Session::start(Box::leak(Box::new(library)), client)?;
            SESSION.get_or_init(|| Box::new(session));
        }
        match SESSION.get().filter(|session| session.size > 1) {
            None => launcher::check_single_process().map(|()| None),
            Some(session) => Ok(Some(Self { session, channel: session.open_channel(client)?, client })),
        }
    }

    pub fn rank(&self) -> usize {
        self.session.rank
    }

    pub fn size(&self) -> usize {
        self.session.size
    }

    /// Runs one collective call. Calls on one group must not overlap. A rank that is interrupted leaves the group.
    pub fn run<T>(&self, work: impl FnOnce(&mut Call) -> Result<T>) -> Result<T> {
        self.session.run(&self.channel, self.client, work)
    }

    /// Makes every rank's later calls fail. It is for a rank that can no longer keep in step, because of `cause`.
    pub fn leave(&self, cause: &Error) {
        self.session.leave(&self.channel, cause);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.channel.abandon(error!(Handle, "the {} was freed", self.client.noun));
        self.session.close_abandoned();
    }
}

/// What all of a process's groups share.
struct Session {
    library: &'static Library,
    rank: usize,
    size: usize,
    /// The channel on which the ranks agree to open a group.
    world: Arc<Channel>,
    /// `world` and each group's channel. A channel stays listed until all ranks know that it is closed.
    channels: Mutex<Vec<Arc<Channel>>>,
    /// The number of channels that have been opened.
    opened: AtomicU64,
    /// It starts with the first group.
    watch: Mutex<Option<Watch>>,
}

impl Session {
    fn start(library: &'static Library, client: &Client) -> Result<Self> {
        if !is_forked() && !library.is_initialized() {
            library.initialize();
            // This hook is registered after MPI's own exit handlers, so it runs before them.
            at_exit_with_status(finalize_at_exit);
        }
        check_usable(library, client)?;
        library.before_finalize(|| SESSION.get().into_iter().for_each(Self::close_all));
        let ((rank, size), world) = (library.rank_and_size(), Arc::new(Channel::new(0, library.duplicate_world())));
        let (channels, opened, watch) = (Mutex::new(vec![world.clone()]), AtomicU64::new(1), Mutex::new(None));
        Ok(Self { library, rank, size, channels, world, opened, watch })
    }

    fn open_channel(&self, client: &Client) -> Result<Arc<Channel>> {
        self.close_abandoned();
        self.run(&self.world, client, |call| {
            call.agree(Ok(Fingerprint::new(&format!("creates a {}", client.noun))))?;
            // A rank that was interrupted in the first round says so in the second.
            call.confirm(Ok(()))?;
            self.watch.lock().get_or_insert_with(|| Watch::new(call.communicator.duplicate().wait()));
            let channel = Arc::new(Channel::new(self.opened.fetch_add(1, Relaxed), call.communicator.duplicate()));
            self.channels.lock().push(channel.clone());
            channel.finish_opening();
            Ok(channel)
        })
    }

    fn run<T>(&self, channel: &Arc<Channel>, client: &Client, work: impl FnOnce(&mut Call) -> Result<T>) -> Result<T> {
        check_usable(self.library, client)?;
        channel.run(client, &|wait| self.check_wait(wait), work).inspect_err(|error| {
            if error.kind() == ErrorKind::Interrupted || channel.is_leaving() {
                self.leave(channel, error);
            } else {
                self.close_abandoned();
            }
        })
    }

    /// Fails if the ranks wait for each other. A rank that is in two calls at once may end either, and so is not stuck.
    fn check_wait(&self, wait: &mut Wait) -> Result<()> {
        let calls = self.channels.lock().iter().filter(|channel| channel.is_in_call()).count();
        self.watch.lock().iter_mut().filter(|_| calls == 1).try_for_each(|watch| watch.check(wait))
    }

    /// Abandons a channel because of a failure on this rank, and makes sure that the other ranks find out.
    ///
    /// Messages move only while a thread is inside MPI, and the program may not call again for a long time. So a
    /// background thread polls the channel, if MPI's thread level allows that.
    fn leave(&self, channel: &Arc<Channel>, cause: &Error) {
        let was_open =
            channel.abandon(error!(System, "this rank has left the others, after an earlier call failed: {cause}"));
        self.close_abandoned();
        if was_open && is_usable(self.library) && self.library.allows_concurrent_threads() {
            let channel = channel.clone();
            // If the thread cannot start, the messages move in this rank's next call or at its exit.
            let thread = std::thread::Builder::new().name("mxbridge-leave".into());
            drop(thread.spawn(move || {
                let (_hidden, channel) = (Hidden::begin(), channel);
                sleep_until(|| channel.poll_close());
            }));
        }
    }

    /// Advances the closing of abandoned channels, if this thread may call MPI. It waits for no other rank.
    fn close_abandoned(&self) {
        if is_usable(self.library) {
            self.poll_close_all();
        }
    }

    /// Returns whether all channels are closed. It polls every channel, since other ranks may be waiting on any.
    fn poll_close_all(&self) -> bool {
        let mut channels = self.channels.lock();
        channels.retain(|channel| !channel.poll_close());
        channels.is_empty()
    }

    /// Abandons every channel, and waits until each other rank has either done the same or received the leave notice.
    fn close_all(&self) {
        for channel in self.channels.lock().iter() {
            channel.abandon(error!(System, "MPI has been finalized"));
        }
        let mut watch = self.watch.lock().take();
        sleep_until(|| {
            watch.take_if(|watch| watch.poll_close());
            self.poll_close_all() && watch.is_none()
        });
    }
}

/// Whether this process is a child of the process that first asked, even a child forked while MPI was starting.
fn is_forked() -> bool {
    static RANK_PROCESS: OnceBox<u32> = OnceBox::new();
    let process = std::process::id();
    *RANK_PROCESS.get_or_init(|| Box::new(process)) != process
}

/// Whether this thread may call MPI. It takes no lock, which a fork could have left held.
fn is_usable(library: &Library) -> bool {
    !is_forked() && library.is_running() && library.allows_this_thread()
}

/// As [`is_usable`], with the reason as an error.
fn check_usable(library: &Library, Client { noun, local_verb }: &Client) -> Result<()> {
    ensure!(
        !is_forked(),
        Unsupported,
        "this process is a fork of a rank, and MPI does not carry over; \
         it may {local_verb}, but the rank must do the rest"
    );
    ensure!(
        library.is_running(),
        System,
        "MPI has been finalized; finish with a distributed {noun} before MPI_Finalize"
    );
    ensure!(
        library.allows_this_thread(),
        Unsupported,
        "the program started MPI for one thread, and this is another; \
         call from that one, or ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more"
    );
    Ok(())
}

/// Finalizes an MPI that mxbridge initialized. `MPI_Finalize` waits for all ranks, so a rank that exits with a failure
/// status, or in the middle of a call, skips it. The launcher then ends the job at once.
fn finalize_at_exit(status: c_int) {
    if let Some(Session { library, channels, .. }) = SESSION.get()
        && status == 0
        && is_usable(library)
        && !channels.lock().iter().any(|channel| channel.is_in_call())
    {
        library.finalize();
    }
}
