//! Creates the process's scheduler from the environment's settings, and hooks it into `fork` and exit.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::scheduler::{Paused, Scheduler};
use crate::observe::waits;
use crate::platform::{self, sanitizers::Hidden};

const DEFAULT_QUEUE_MIB: usize = 256;

/// Threads race to initialize this. With a blocking `Once`, a forked child could wait for a thread that it lacks.
pub static SCHEDULER: OnceBox<Scheduler> = OnceBox::new();

pub fn scheduler() -> &'static Scheduler {
    SCHEDULER.get_or_init(new_scheduler)
}

/// Every racing thread registers the hooks before it can lock the scheduler, so each hook may be called twice.
#[cold]
fn new_scheduler() -> Box<Scheduler> {
    // `ManuallyDrop` leaves the variable with no destructor, so it still exists when an exit handler forks.
    thread_local!(static FORKING: Cell<Option<ManuallyDrop<Paused>>> = const { Cell::new(None) });
    extern "C" fn before_fork() {
        // `scheduler()` is avoided because registering hooks from inside a hook could deadlock.
        let pause = || ManuallyDrop::new(SCHEDULER.get_or_init(configured_scheduler).pause_for_fork());
        FORKING.set(Some(FORKING.take().unwrap_or_else(pause)));
    }
    extern "C" fn in_parent() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume_in_parent);
    }
    extern "C" fn in_child() {
        FORKING.take().into_iter().map(ManuallyDrop::into_inner).for_each(Paused::resume_in_child);
    }
    extern "C" fn at_exit() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let Some(scheduler) = SCHEDULER.get().filter(|_| !HAS_RUN.swap(true, Relaxed)) else { return };
        let _hidden = Hidden::begin();
        let unreported = scheduler.pause().resume_without_workers();
        super::observed::follow_all_tasks();
        if let Err(error) = unreported {
            platform::warn(format_args!("queued work failed, and nothing waited for it: {error}"));
        }
    }
    platform::around_fork(before_fork, in_parent, in_child);
    platform::at_exit(at_exit);
    configured_scheduler()
}

fn configured_scheduler() -> Box<Scheduler> {
    waits::add_engine(|is_wanted| SCHEDULER.get().map_or_else(Vec::new, |scheduler| scheduler.waits(is_wanted)));
    let queue_mib = platform::setting("MXBRIDGE_QUEUE_MIB").unwrap_or(DEFAULT_QUEUE_MIB);
    Box::new(Scheduler::new(worker_limit(), queue_mib.max(1).saturating_mul(1 << 20)))
}

fn worker_limit() -> usize {
    if std::env::var_os("MXNET_ENGINE_TYPE").is_some_and(|engine| engine == "NaiveEngine") {
        return 0;
    }
    // The default is at least two, so that one blocking callback does not stop all other tasks.
    platform::setting("MXNET_CPU_WORKER_NTHREADS").map_or_else(|| platform::cores().clamp(2, 8), |count| count.max(1))
}
