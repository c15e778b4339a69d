//! Moving bytes between ranks.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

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

/// A communicator whose last gather is in flight.
pub struct Parting {
    request: Request,
    /// Leaked unless the gather ends, since MPI would go on using them.
    in_use: ManuallyDrop<(Communicator, Vec<u8>, Vec<u8>)>,
}

fn count(bytes: &[u8]) -> c_int {
    bytes.len().try_into().expect("a message is shorter than 2 GiB")
}

impl Library {
    /// A duplicate of `MPI_COMM_WORLD`. Every rank must ask for one.
    pub fn world(&'static self) -> Communicator {
        self.duplicate(self.symbols.MPI_COMM_WORLD)
    }

    fn duplicate(&'static self, original: Comm) -> Communicator {
        let (mut handle, mut request, mut rank, mut size) = (Comm::default(), Request::default(), 0, 0);
        // SAFETY: the outputs are writable, and `handle` stays in place until the request is done.
        unsafe {
            call!(self, MPI_Comm_idup(original, &raw mut handle, &mut request));
            sleep_until(|| self.is_done(&mut request));
            call!(self, MPI_Comm_set_errhandler(handle, self.symbols.MPI_ERRORS_RETURN));
            call!(self, MPI_Comm_rank(handle, &mut rank));
            call!(self, MPI_Comm_size(handle, &mut size));
        }
        Communicator { library: self, handle, rank: rank as usize, size: size as usize }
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

    pub fn duplicate(&self) -> Self {
        self.library.duplicate(self.handle)
    }

    /// # Safety
    ///
    /// Both buffers must be left alone until the request is done.
    unsafe fn start_gather(&self, own: &[u8], all: &mut [u8]) -> Request {
        assert_eq!(all.len(), own.len() * self.size);
        let (from, to, each) = (own.as_ptr().cast(), all.as_mut_ptr().cast(), count(own));
        let (byte, mut request) = (self.library.symbols.MPI_BYTE, Request::default());
        // SAFETY: the lengths agree with the counts, and the caller keeps the buffers.
        unsafe { call!(self.library, MPI_Iallgather(from, each, byte, to, each, byte, self.handle, &mut request)) };
        request
    }

    /// Fills `all` with each rank's `own`, in rank order, however long the others take to call.
    pub fn gather(&self, own: &[u8], all: &mut [u8]) {
        // SAFETY: the buffers are borrowed until the wait ends.
        let mut request = unsafe { self.start_gather(own, all) };
        sleep_until(|| self.library.is_done(&mut request));
    }

    /// Takes part in one more [`Self::gather`], and neither waits for it nor sees its result.
    pub fn part(self, own: &[u8]) -> Parting {
        let (own, mut all) = (own.to_vec(), vec![0; own.len() * self.size]);
        // SAFETY: the parting keeps the buffers.
        let request = unsafe { self.start_gather(&own, &mut all) };
        Parting { request, in_use: ManuallyDrop::new((self, own, all)) }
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
        // SAFETY: the communicator is ours, and has nothing in flight.
        unsafe { call!(self.library, MPI_Comm_free(&mut self.handle)) };
    }
}

impl Parting {
    /// Frees the communicator if the gather is done, and otherwise gives the parting back.
    pub fn poll(mut self) -> Option<Self> {
        if !self.in_use.0.library.is_done(&mut self.request) {
            return Some(self);
        }
        drop(ManuallyDrop::into_inner(self.in_use));
        None
    }
}
