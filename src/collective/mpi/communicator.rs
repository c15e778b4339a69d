//! Communicators, and the transfers of bytes between their ranks.

use std::ffi::c_int;

use bytemuck::{Pod, cast_slice};

use super::abi::{Comm, Request, StatusSpace};
use super::waiting::{poll_busily, sleep_until};
use super::{Library, call};

/// A longer transfer is split, since MPI counts in `int`.
const LONGEST_MESSAGE: usize = 64 << 20;

/// Messages between two ranks arrive in the order sent, so one tag is enough.
const TAG: c_int = 0;

/// A communicator that only mxbridge uses. Only a thread that may call MPI may use it or drop it.
pub struct Communicator {
    library: &'static Library,
    handle: Comm,
    rank: usize,
    size: usize,
}

/// An `MPI_Comm_idup` in flight. If dropped unfinished, it leaks the handle, which MPI may yet write.
pub struct PendingCommunicator {
    library: &'static Library,
    /// `None` once [`Self::poll`] has returned the communicator.
    handle: Option<Box<Comm>>,
    request: Request,
}

/// An `MPI_Iallgather` that may be in flight. If dropped unfinished, it leaks the memory that MPI is still using.
pub struct AllGather<T> {
    library: &'static Library,
    /// `None` once the all-gather is done.
    request: Option<Request>,
    /// The send buffer, of `own_count` items, followed by the receive buffer.
    items: Vec<T>,
    own_count: usize,
}

fn count(bytes: &[u8]) -> c_int {
    bytes.len().try_into().expect("a message is shorter than 2 GiB")
}

impl Library {
    /// This process's rank and the number of ranks, in `MPI_COMM_WORLD` and so in every duplicate of it.
    pub fn rank_and_size(&self) -> (usize, usize) {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the outputs are writable.
        unsafe {
            call!(self, MPI_Comm_rank(self.symbols.MPI_COMM_WORLD, &mut rank));
            call!(self, MPI_Comm_size(self.symbols.MPI_COMM_WORLD, &mut size));
        }
        (rank as usize, size as usize)
    }

    /// Starts to duplicate `MPI_COMM_WORLD`. Every rank must call this.
    pub fn duplicate_world(&'static self) -> PendingCommunicator {
        self.duplicate(self.symbols.MPI_COMM_WORLD)
    }

    fn duplicate(&'static self, original: Comm) -> PendingCommunicator {
        let (mut handle, mut request) = (Box::<Comm>::default(), Request::default());
        // SAFETY: the outputs are writable, and the result keeps the boxed `handle` alive until the request is done.
        unsafe { call!(self, MPI_Comm_idup(original, &raw mut *handle, &mut request)) };
        PendingCommunicator { library: self, handle: Some(handle), request }
    }

    fn is_done(&self, request: &mut Request) -> bool {
        let (mut is_done, mut status) = (0, StatusSpace::default());
        // SAFETY: MPI made the request, and nulls it when it is done. The outputs are writable.
        unsafe { call!(self, MPI_Test(request, &mut is_done, status.as_mut_ptr().cast())) };
        is_done != 0
    }
}

impl Communicator {
    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The other ranks. The order starts after this rank, so that the ranks do not all send to the same peer first.
    pub fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.size).chain(0..self.rank)
    }

    pub fn duplicate(&self) -> PendingCommunicator {
        self.library.duplicate(self.handle)
    }

    /// Starts to collect every rank's `own`, which must have the same length on all ranks.
    pub fn start_all_gather<T: Pod>(&self, own: &[T]) -> AllGather<T> {
        let mut items = vec![T::zeroed(); own.len() * (1 + self.size)];
        let (from, to) = items.split_at_mut(own.len());
        from.copy_from_slice(own);
        let (from, to, each) = (from.as_ptr().cast(), to.as_mut_ptr().cast(), count(cast_slice(own)));
        let (byte, mut request) = (self.library.symbols.MPI_BYTE, Request::default());
        // SAFETY: the lengths agree with the counts, and the gather keeps the items until the request is done.
        unsafe { call!(self.library, MPI_Iallgather(from, each, byte, to, each, byte, self.handle, &mut request)) };
        AllGather { library: self.library, request: Some(request), items, own_count: own.len() }
    }

    /// Overwrites `bytes` with the bytes of `root`. The length must be the same on all ranks.
    pub fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        let (byte, mut request) = (self.library.symbols.MPI_BYTE, Request::default());
        for message in bytes.chunks_mut(LONGEST_MESSAGE) {
            let (length, data) = (count(message), message.as_mut_ptr().cast());
            // SAFETY: the message is borrowed until the request is done.
            unsafe { call!(self.library, MPI_Ibcast(data, length, byte, root as c_int, self.handle, &mut request)) };
            poll_busily(|| self.library.is_done(&mut request));
        }
    }

    /// Runs point-to-point sends and receives together, and waits for all. Between any two ranks, the sender and the
    /// receiver must list the same lengths in the same order.
    pub fn exchange(&self, sends: Vec<(usize, &[u8])>, receives: Vec<(usize, &mut [u8])>) {
        let (library, handle, byte) = (self.library, self.handle, self.library.symbols.MPI_BYTE);
        let (mut requests, mut request) = (Vec::with_capacity(sends.len() + receives.len()), Request::default());
        for (rank, bytes) in receives {
            for message in bytes.chunks_mut(LONGEST_MESSAGE) {
                let (length, data) = (count(message), message.as_mut_ptr().cast());
                // SAFETY: the message is borrowed until all requests are done.
                unsafe { call!(library, MPI_Irecv(data, length, byte, rank as c_int, TAG, handle, &mut request)) };
                requests.push(request);
            }
        }
        for (rank, bytes) in sends {
            for message in bytes.chunks(LONGEST_MESSAGE) {
                let (length, data) = (count(message), message.as_ptr().cast());
                // SAFETY: the message is borrowed until all requests are done.
                unsafe { call!(library, MPI_Isend(data, length, byte, rank as c_int, TAG, handle, &mut request)) };
                requests.push(request);
            }
        }
        requests.iter_mut().for_each(|request| poll_busily(|| library.is_done(request)));
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: `self` owns the handle. MPI keeps the communicator alive for any request that is still in flight.
        unsafe { call!(self.library, MPI_Comm_free(&mut self.handle)) };
    }
}

impl PendingCommunicator {
    /// Waits, with no interrupt. The other ranks must be waiting too.
    pub fn wait(mut self) -> Communicator {
        let mut done = None;
        sleep_until(|| {
            done = self.poll();
            done.is_some()
        });
        done.expect("the wait has ended")
    }

    /// Returns the communicator the first time that the duplication is found done.
    pub fn poll(&mut self) -> Option<Communicator> {
        let library = self.library;
        let handle = *self.handle.take_if(|_| library.is_done(&mut self.request))?;
        // SAFETY: MPI has made the communicator.
        unsafe { call!(library, MPI_Comm_set_errhandler(handle, library.symbols.MPI_ERRORS_RETURN)) };
        let (rank, size) = library.rank_and_size();
        Some(Communicator { library, handle, rank, size })
    }
}

impl Drop for PendingCommunicator {
    fn drop(&mut self) {
        std::mem::forget(self.handle.take());
    }
}

impl<T> AllGather<T> {
    pub fn is_done(&mut self) -> bool {
        self.request.take_if(|request| self.library.is_done(request));
        self.request.is_none()
    }

    /// Waits, with no interrupt, for the items of all ranks. They come in rank order.
    pub fn wait(&mut self) -> &[T] {
        sleep_until(|| self.is_done());
        &self.items[self.own_count..]
    }
}

impl<T> Drop for AllGather<T> {
    fn drop(&mut self) {
        if self.request.is_some() {
            std::mem::forget(std::mem::take(&mut self.items));
        }
    }
}
