//! Model-checks the scheduler's own source under loom, which explores interleavings for races and lost wake-ups.

#![allow(dead_code, unused_imports, clippy::duplicate_mod)]

#[path = "graph.rs"]
mod graph;
#[path = "holders.rs"]
mod holders;
#[path = "requests/mod.rs"]
mod requests;
#[path = "scheduler/mod.rs"]
mod scheduler;
#[path = "task.rs"]
mod task;
#[path = "variable.rs"]
mod variable;

mod sync {
    pub use loom::sync::atomic::AtomicU32;
    pub use loom::sync::{Condvar, Mutex, MutexGuard};
    pub use loom::thread;
    use std::time::Duration;

    use super::scheduler::Thread;

    /// All threads share one stripe.
    #[derive(Default)]
    pub struct Striped<T>(T);

    impl<T> Striped<T> {
        pub fn own(&self) -> &T {
            &self.0
        }

        pub fn iter(&self) -> impl Iterator<Item = &T> {
            std::iter::once(&self.0)
        }
    }

    pub fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
        loom::thread_local!(static THREAD: std::rc::Rc<Thread> = Thread::new().into());
        work(&THREAD.with(Clone::clone))
    }

    pub fn spin_until(_: Duration, _: Duration, _: impl Fn() -> bool) -> bool {
        false
    }
}

use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{epochs, failures};
use crate::error::{ErrorKind, error};
use crate::observe::Label;
use scheduler::Scheduler;
use task::{Decision, Task, Work};
use variable::Access::{Read, Write};
use variable::{Use, Var};

fn task(work: impl FnOnce() -> crate::error::Result<()> + Send + 'static) -> Task {
    Task::built_in(|decision| if decision == Decision::Run { work() } else { Ok(()) })
}

/// A variable with a value. Accesses are relaxed, so loom shows a stale value if the scheduler fails to order them.
#[derive(Default)]
struct Cell {
    var: Var,
    value: AtomicU32,
}

impl Cell {
    fn append(&self, digit: u32) {
        self.value.store(self.value.load(Relaxed) * 10 + digit, Relaxed);
    }

    fn append_task(&'static self, digit: u32) -> Task {
        task(move || {
            self.append(digit);
            Ok(())
        })
    }

    fn push_append(&'static self, scheduler: &'static Scheduler, digit: u32) {
        scheduler.push(&[Use::new(&self.var, Write)], Label::built_in(), self.append_task(digit)).unwrap();
    }

    /// Reads twice. Loom would put no other thread's `append` between two plain loads.
    fn assert_unchanging(&self) {
        assert_eq!(self.value.fetch_add(0, Relaxed), self.value.fetch_add(0, Relaxed));
    }

    /// Appends as a small operator does: under a hold, or else under a grant, or else as a task.
    fn append_soon(&'static self, scheduler: &'static Scheduler, digit: u32) {
        let uses = [Use::new(&self.var, Read), Use::new(&self.var, Write)];
        if let Some(_hold) = scheduler.try_hold(&uses) {
            self.append(digit);
        } else if let Some(id) = scheduler.try_acquire(&uses) {
            self.append(digit);
            scheduler.release(id, &uses, true);
        } else {
            self.push_append(scheduler, digit);
        }
    }

    fn read(&self, scheduler: &'static Scheduler) -> crate::error::Result<u32> {
        let uses = [Use::new(&self.var, Read)];
        let id = scheduler.acquire(&uses)?;
        let value = self.value.load(Relaxed);
        scheduler.release(id, &uses, true);
        Ok(value)
    }
}

fn check(workers: usize, program: fn(&'static Scheduler, &'static [Cell; 2])) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let scheduler = Box::leak(Box::new(Scheduler::new(workers, usize::MAX)));
        program(scheduler, Box::leak(Box::default()));
        scheduler.wait_all(None).unwrap();
        scheduler.stop_workers();
    });
}

#[test]
fn writes_keep_their_order_around_a_read() {
    check(2, |scheduler, [a, b]| {
        a.push_append(scheduler, 1);
        let copy = || {
            b.append(a.value.load(Relaxed));
            Ok(())
        };
        scheduler.push(&[Use::new(&a.var, Read), Use::new(&b.var, Write)], Label::built_in(), task(copy)).unwrap();
        a.push_append(scheduler, 2);
        assert_eq!((a.read(scheduler).unwrap(), b.read(scheduler).unwrap()), (12, 1));
    });
}

#[test]
fn a_completion_from_another_thread_wakes_the_next_task() {
    check(1, |scheduler, [a, _]| {
        let start = move |id| {
            loom::thread::spawn(move || {
                a.append(1);
                scheduler.complete(id, Ok(())).unwrap();
                assert!(scheduler.complete(id, Ok(())).is_err());
            });
        };
        let work = Work::Async { start: Box::new(start), finish: Box::new(|outcome| outcome) };
        scheduler
            .push(
                &[Use::new(&a.var, Write)],
                Label::built_in(),
                Task { work, priority: 0, never_skip: false, is_callback: true },
            )
            .unwrap();
        a.push_append(scheduler, 2);
        assert_eq!(a.read(scheduler).unwrap(), 12);
    });
}

#[test]
fn run_or_push_waits_for_a_built_in_task_and_queues_behind_a_callback() {
    check(1, |scheduler, [a, _]| {
        a.push_append(scheduler, 1);
        scheduler.run_or_push(&[Use::new(&a.var, Write)], Label::built_in(), a.append_task(2)).unwrap();
        assert_eq!(a.value.load(Relaxed), 12);
        scheduler
            .push(&[Use::new(&a.var, Write)], Label::built_in(), Task { is_callback: true, ..a.append_task(3) })
            .unwrap();
        scheduler.run_or_push(&[Use::new(&a.var, Write)], Label::built_in(), a.append_task(4)).unwrap();
        assert_eq!(a.read(scheduler).unwrap(), 1234);
    });
}

#[test]
fn a_failure_skips_later_work_and_is_reported_once() {
    check(1, |scheduler, [a, _]| {
        scheduler.push(&[Use::new(&a.var, Write)], Label::built_in(), task(|| Err(error!(Operation, "no")))).unwrap();
        a.push_append(scheduler, 1);
        assert_eq!(a.read(scheduler).unwrap_err().kind(), ErrorKind::Operation);
        a.push_append(scheduler, 2);
        assert_eq!(a.read(scheduler).unwrap(), 2);
    });
}

#[test]
fn a_reader_that_was_pushed_before_the_report_is_skipped_however_late_it_starts() {
    check(2, |scheduler, [a, b]| {
        scheduler.push(&[Use::new(&a.var, Write)], Label::built_in(), task(|| Err(error!(Operation, "no")))).unwrap();
        scheduler
            .push(&[Use::new(&a.var, Read), Use::new(&b.var, Write)], Label::built_in(), b.append_task(1))
            .unwrap();
        assert!(a.read(scheduler).is_err() && b.read(scheduler).is_err());
        assert_eq!(b.read(scheduler).unwrap(), 0);
    });
}

#[test]
fn of_two_tasks_that_wait_for_each_other_one_is_refused() {
    check(1, |scheduler, [a, b]| {
        for (own, other) in [(a, b), (b, a)] {
            let wait = move || {
                own.append(u32::from(other.read(scheduler).is_err()));
                Ok(())
            };
            scheduler.push(&[Use::new(&own.var, Write)], Label::built_in(), task(wait)).unwrap();
        }
        scheduler.wait_all(None).unwrap();
        assert!(a.value.load(Relaxed) + b.value.load(Relaxed) <= 1);
    });
}

#[test]
fn with_no_workers_each_pusher_runs_the_tasks_that_the_other_left_queued() {
    check(0, |scheduler, [a, _]| {
        let other = loom::thread::spawn(move || a.push_append(scheduler, 1));
        let push_more = move || {
            a.push_append(scheduler, 1);
            Ok(())
        };
        scheduler.push(&[Use::new(&a.var, Write)], Label::built_in(), task(push_more)).unwrap();
        other.join().unwrap();
        assert_eq!(a.read(scheduler).unwrap(), 11);
    });
}

#[test]
fn a_hold_and_a_task_exclude_each_other() {
    check(1, |scheduler, [a, _]| {
        let other = loom::thread::spawn(move || a.append_soon(scheduler, 1));
        a.push_append(scheduler, 2);
        other.join().unwrap();
        assert!(matches!(a.read(scheduler).unwrap(), 12 | 21));
    });
}

#[test]
fn small_updates_from_two_threads_keep_each_threads_order() {
    check(1, |scheduler, [a, _]| {
        let other = loom::thread::spawn(move || a.append_soon(scheduler, 3));
        a.append_soon(scheduler, 1);
        a.append_soon(scheduler, 2);
        other.join().unwrap();
        assert!(matches!(a.read(scheduler).unwrap(), 312 | 132 | 123));
        assert!(a.var.is_known_idle());
    });
}

#[test]
fn a_writer_waits_for_every_reader_that_holds_the_variable() {
    check(1, |scheduler, [a, _]| {
        let read_twice = move || {
            if let Some(_hold) = scheduler.try_hold(&[Use::new(&a.var, Read)]) {
                a.assert_unchanging();
            }
        };
        let readers = [(); 2].map(|()| loom::thread::spawn(read_twice));
        scheduler.push_and_wait(&[Use::new(&a.var, Write)], Label::built_in(), a.append_task(1)).unwrap();
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        assert!(a.var.is_known_idle());
    });
}

#[test]
fn a_reader_and_a_writer_never_hold_a_variable_at_once() {
    check(1, |scheduler, [a, _]| {
        let writer = loom::thread::spawn(move || a.append_soon(scheduler, 1));
        if let Some(_hold) = scheduler.try_hold(&[Use::new(&a.var, Read)]) {
            a.assert_unchanging();
        }
        writer.join().unwrap();
        assert_eq!(a.read(scheduler).unwrap(), 1);
    });
}

#[test]
fn a_fork_sees_all_of_a_hold_or_none() {
    check(1, |scheduler, [a, b]| {
        let other = loom::thread::spawn(move || {
            if let Some(_hold) = scheduler.try_hold(&[Use::new(&a.var, Write), Use::new(&b.var, Write)]) {
                a.append(1);
                b.append(1);
            }
        });
        let paused = scheduler.pause_for_fork();
        assert_eq!(a.value.load(Relaxed), b.value.load(Relaxed));
        assert!(a.var.is_known_idle() && b.var.is_known_idle());
        paused.resume_in_parent();
        other.join().unwrap();
        assert!(scheduler.try_hold(&[Use::new(&a.var, Write)]).is_some());
    });
}
