//! Moving bytes between ranks.

use std::ffi::c_int;

use bytemuck::{Pod, cast_slice};

use super::abi::{Comm, Request, StatusSpace};
use super::waiting::{drive, sleep_until};
use super::{Library, call};

/// A longer transfer is split, since MPI counts in `int`.
const LONGEST_MESSAGE: usize = 64 << 20;

/// Messages between two ranks arrive in the order sent, so one tag is enough.
const TAG: c_int = 0;

/// A communicator that only we use. It must not be used or dropped where [`Library::check_usable`] fails.
pub struct Communicator {
    library: &'static Library,
    handle: Comm,
    rank: usize,
    size: usize,
}

/// A communicator in the making. Dropped unfinished, it leaks the handle, which MPI may yet write.
pub struct Duplication {
    library: &'static Library,
    /// Taken when the duplicate is done.
    handle: Option<Box<Comm>>,
    request: Request,
}

/// A gather that may be in flight. Dropped unfinished, it leaks the memory that MPI would go on using.
pub struct Gather<T> {
    library: &'static Library,
    /// `None` once it is done.
    request: Option<Request>,
    /// This rank's items, and then room for those of all ranks.
    items: Vec<T>,
    own_count: usize,
}

fn count(bytes: &[u8]) -> c_int {
    bytes.len().try_into().expect("a message is shorter than 2 GiB")
}

impl Library {
    /// This process's place in `MPI_COMM_WORLD`, and so in every communicator of ours.
    pub fn rank_and_size(&self) -> (usize, usize) {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the outputs are writable.
        unsafe {
            call!(self, MPI_Comm_rank(self.symbols.MPI_COMM_WORLD, &mut rank));
            call!(self, MPI_Comm_size(self.symbols.MPI_COMM_WORLD, &mut size));
        }
        (rank as usize, size as usize)
    }

    /// Starts a duplicate of `MPI_COMM_WORLD`. Every rank must ask for one.
    pub fn duplicate_world(&'static self) -> Duplication {
        self.duplicate(self.symbols.MPI_COMM_WORLD)
    }

    fn duplicate(&'static self, original: Comm) -> Duplication {
        let (mut handle, mut request) = (Box::<Comm>::default(), Request::default());
        // SAFETY: the outputs are writable, and the duplication keeps `handle` in place until the request is done.
        unsafe { call!(self, MPI_Comm_idup(original, &raw mut *handle, &mut request)) };
        Duplication { library: self, handle: Some(handle), request }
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

    /// The other ranks, each rank starting with its successor so that they do not all turn to the same one.
    pub fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.size).chain(0..self.rank)
    }

    pub fn duplicate(&self) -> Duplication {
        self.library.duplicate(self.handle)
    }

    /// Starts to collect each rank's `own`, which are as many.
    pub fn start_gather<T: Pod>(&self, own: &[T]) -> Gather<T> {
        let mut items = vec![T::zeroed(); own.len() * (1 + self.size)];
        let (from, to) = items.split_at_mut(own.len());
        from.copy_from_slice(own);
        let (from, to, each) = (from.as_ptr().cast(), to.as_mut_ptr().cast(), count(cast_slice(own)));
        let (byte, mut request) = (self.library.symbols.MPI_BYTE, Request::default());
        // SAFETY: the lengths agree with the counts, and the gather keeps the items until the request is done.
        unsafe { call!(self.library, MPI_Iallgather(from, each, byte, to, each, byte, self.handle, &mut request)) };
        Gather { library: self.library, request: Some(request), items, own_count: own.len() }
    }

    /// Overwrites `bytes` with those of `root`, which are as many.
    pub fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        let (byte, mut request) = (self.library.symbols.MPI_BYTE, Request::default());
        for message in bytes.chunks_mut(LONGEST_MESSAGE) {
            let (length, data) = (count(message), message.as_mut_ptr().cast());
            // SAFETY: the message is borrowed until the request is done.
            unsafe { call!(self.library, MPI_Ibcast(data, length, byte, root as c_int, self.handle, &mut request)) };
            drive(|| self.library.is_done(&mut request));
        }
    }

    /// Sends to and receives from these ranks, all at once. Each pair of ranks lists the same lengths in one order.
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
                // SAFETY: as above.
                unsafe { call!(library, MPI_Isend(data, length, byte, rank as c_int, TAG, handle, &mut request)) };
                requests.push(request);
            }
        }
        requests.iter_mut().for_each(|request| drive(|| library.is_done(request)));
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the communicator is ours. MPI keeps it for whatever is still in flight.
        unsafe { call!(self.library, MPI_Comm_free(&mut self.handle)) };
    }
}

impl Duplication {
    /// Gives the communicator, once, when all ranks have done their part.
    pub fn poll(&mut self) -> Option<Communicator> {
        let library = self.library;
        let handle = *self.handle.take_if(|_| library.is_done(&mut self.request))?;
        // SAFETY: MPI has made the communicator.
        unsafe { call!(library, MPI_Comm_set_errhandler(handle, library.symbols.MPI_ERRORS_RETURN)) };
        let (rank, size) = library.rank_and_size();
        Some(Communicator { library, handle, rank, size })
    }
}

impl Drop for Duplication {
    fn drop(&mut self) {
        std::mem::forget(self.handle.take());
    }
}

impl<T> Gather<T> {
    pub fn is_done(&mut self) -> bool {
        self.request.take_if(|request| self.library.is_done(request));
        self.request.is_none()
    }

    /// The items of all ranks, in rank order, however long the others take to call.
    pub fn wait(&mut self) -> &[T] {
        sleep_until(|| self.is_done());
        &self.items[self.own_count..]
    }
}

impl<T> Drop for Gather<T> {
    fn drop(&mut self) {
        if self.request.is_some() {
            std::mem::forget(std::mem::take(&mut self.items));
        }
    }
}
