//! CUDA contexts, streams, events, memory and kernels. No other module uses `cust` or sees its types.
//!
//! A [`Region`] is memory together with the history of the GPU work on it. The history is a list of *sync points*:
//! points in a stream, each recorded as an event now or later. [`Gpu::enqueue`] makes a stream wait for the sync points
//! that new work conflicts with, launches the work, and adds a sync point for it.
//!
//! To *drain* a context is to call `cuCtxSynchronize`, which waits for every library's work in it. Except for
//! [`push_context`], no call leaves the thread's current context changed. `docs/cuda.md` has the rules that users see.

mod cache;
mod capture;
mod context;
mod current;
mod devices;
mod driver;
mod driver_error;
mod event;
mod gpu;
mod handover;
mod history;
mod kernel;
mod own_stream;
mod pointer;
mod pool;
mod region;
mod stream;
mod stream_id;
mod sync_point;
mod trimmer;

pub use context::{pop_context, push_context};
pub use devices::{
    attach, count, current_stream, detach, device_of_context, device_of_stream, empty_cache, open_gpus, pool_usage,
    set_current_stream,
};
pub use gpu::Gpu;
pub use history::Role;
pub use kernel::Kernel;
pub use own_stream::CallbackStream;
pub use pointer::locate;
pub use pool::{Drain, PoolUsage};
pub use region::{Region, Space, Unfinished};
pub use stream::Stream;
pub use stream_id::StreamId;
use stream_id::StreamKey;

/// Whether CUDA has become unusable in this process: it is a forked child, or it is exiting.
pub fn is_unusable() -> bool {
    driver::check_usable().is_err()
}
