//! The functions and constants that mxbridge uses, in MPICH's ABI and in Open MPI's.
//!
//! `tests/distributed/test_headers.py` reads this file, and checks it against each MPI's `mpi.h`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Display};

use crate::platform::loader::SharedLibrary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Mpich,
    OpenMpi,
}

impl Display for Abi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Mpich { "MPICH" } else { "Open MPI" })
    }
}

/// An MPI handle, which is an `int` in MPICH and a pointer in Open MPI. Either takes one register or stack slot as an
/// argument, and starts at the first byte on a little-endian machine, so one word serves for both.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Handle(usize);

const _: () = assert!(cfg!(target_endian = "little"));

pub type Comm = Handle;
pub type Datatype = Handle;
pub type Errhandler = Handle;
pub type Request = Handle;
pub type Status = c_void;
pub type CopyAttribute = unsafe extern "C" fn(Comm, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
pub type DeleteAttribute = extern "C" fn(Comm, c_int, *mut c_void, *mut c_void) -> c_int;

pub const MPI_SUCCESS: c_int = 0;
pub const MPI_THREAD_SERIALIZED: c_int = 2;
pub const MPI_THREAD_MULTIPLE: c_int = 3;

/// A buffer size of at least `MPI_MAX_LIBRARY_VERSION_STRING` and `MPI_MAX_ERROR_STRING`.
pub const LONGEST_TEXT: usize = 8192;

/// Declares [`Symbols`]. A constant is given as MPICH's value `or` the name of Open MPI's variable.
macro_rules! symbols {
    (
        $(const $constant:ident = $in_mpich:literal or $in_open_mpi:literal;)+
        $(fn $function:ident($($argument:ty),*);)+
    ) => {
        #[allow(non_snake_case)]
        pub struct Symbols {
            pub abi: Abi,
            $(pub $constant: Handle,)+
            $(pub $function: unsafe extern "C" fn($($argument),*) -> c_int,)+
        }

        impl Symbols {
            pub fn find(library: SharedLibrary) -> Result<Self, String> {
                let abi = identify(library)?;
                Ok(Self {
                    abi,
                    $($constant: Handle(match abi {
                        Abi::Mpich => $in_mpich,
                        Abi::OpenMpi => library.symbol($in_open_mpi)?.as_ptr().expose_provenance(),
                    }),)+
                    // SAFETY: the field's type is the function's signature in both ABIs, which a test checks.
                    $($function: unsafe { library.function(stringify!($function)) }?,)+
                })
            }
        }
    };
}

symbols! {
    const MPI_COMM_WORLD = 0x4400_0000 or "ompi_mpi_comm_world";
    const MPI_COMM_SELF = 0x4400_0001 or "ompi_mpi_comm_self";
    const MPI_BYTE = 0x4c00_010d or "ompi_mpi_byte";
    const MPI_ERRORS_RETURN = 0x5400_0001 or "ompi_mpi_errors_return";

    fn MPI_Initialized(*mut c_int);
    fn MPI_Finalized(*mut c_int);
    fn MPI_Init_thread(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int);
    fn MPI_Finalize();
    fn MPI_Abort(Comm, c_int);
    fn MPI_Error_string(c_int, *mut c_char, *mut c_int);
    fn MPI_Query_thread(*mut c_int);
    fn MPI_Is_thread_main(*mut c_int);
    fn MPI_Comm_create_keyval(CopyAttribute, DeleteAttribute, *mut c_int, *mut c_void);
    fn MPI_Comm_set_attr(Comm, c_int, *mut c_void);
    fn MPI_Comm_set_errhandler(Comm, Errhandler);
    fn MPI_Comm_rank(Comm, *mut c_int);
    fn MPI_Comm_size(Comm, *mut c_int);
    fn MPI_Comm_idup(Comm, *mut Comm, *mut Request);
    fn MPI_Comm_free(*mut Comm);
    fn MPI_Isend(*const c_void, c_int, Datatype, c_int, c_int, Comm, *mut Request);
    fn MPI_Irecv(*mut c_void, c_int, Datatype, c_int, c_int, Comm, *mut Request);
    fn MPI_Ibcast(*mut c_void, c_int, Datatype, c_int, Comm, *mut Request);
    fn MPI_Iallgather(*const c_void, c_int, Datatype, *mut c_void, c_int, Datatype, Comm, *mut Request);
    fn MPI_Test(*mut Request, *mut c_int, *mut Status);
}

/// Room for an `MPI_Status`, which is never read.
pub type StatusSpace = [u64; 4];

fn identify(library: SharedLibrary) -> Result<Abi, String> {
    type GetText = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
    type GetNumbers = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let (mut text, mut length, mut major, mut minor) = ([0_u8; LONGEST_TEXT + 1], 0, -1, -1);
    // SAFETY: both functions have these signatures in every MPI, and work before `MPI_Init`. `text` holds any version.
    unsafe {
        library.function::<GetText>("MPI_Get_library_version")?(text.as_mut_ptr().cast(), &mut length);
        if let Ok(get_abi) = library.function::<GetNumbers>("MPI_Abi_get_version") {
            get_abi(&mut major, &mut minor);
        }
    }
    if major > 0 {
        return Err("it has MPI 5's standard ABI; use the libmpi.so beside it".into());
    }
    if library.symbol("ompi_mpi_comm_world").is_ok() {
        return Ok(Abi::OpenMpi);
    }
    let version = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    if ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|family| version.contains(family)) {
        return Ok(Abi::Mpich);
    }
    let name = version.lines().next().unwrap_or_default();
    Err(format!("it is {name:?}, which has neither MPICH's ABI nor Open MPI's"))
}
