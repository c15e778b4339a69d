//! CUDA: contexts, streams, events, memory and kernels. The only user of `cust`.
//!
//! A [`Region`] is memory together with the GPU work still queued on it. [`Gpu::issue`] queues more, behind
//! the work that it conflicts with. No call leaves the thread's current context changed. `docs/cuda.md` has
//! the rules.

mod cache;
mod capture;
mod context;
mod current;
mod devices;
mod driver;
mod event;
mod fault;
mod gpu;
mod handover;
mod history;
mod kernel;
mod mark;
mod own_stream;
mod pointer;
mod pool;
mod region;
mod stream;
mod stream_id;
mod trimmer;

pub use context::{pop_context, push_context};
pub use devices::{
    attach, count, current_stream, detach, device_of_context, device_of_stream, empty_cache, open_gpus,
    set_current_stream,
};
pub use gpu::Gpu;
pub use history::Role;
pub use kernel::Kernel;
pub use own_stream::LentStream;
pub use pointer::locate;
pub use pool::Drain;
pub use region::{Region, Space, Unfinished};
pub use stream::Stream;
pub use stream_id::StreamId;

/// Whether CUDA has become unusable in this process: it is a forked child, or it is exiting.
pub fn is_gone() -> bool {
    driver::check_present().is_err()
}
