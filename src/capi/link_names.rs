//! Exports each C function a second time, as `mxbridge_MXFoo`, which is the symbol that the header gives it.
//!
//! The dynamic loader binds a plug-in's `MXFoo` to the first library in the process that has one, which may be the
//! host's `libmxnet.so`. A symbol version would not help: glibc lets a definition without one satisfy any version.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    ($name:ident) => {
        concat!("jmp ", stringify!($name))
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    ($name:ident) => {
        concat!("b ", stringify!($name))
    };
}

/// A jump leaves all arguments in place, so it fits every prototype.
macro_rules! link_names {
    ($($name:ident)+) => {$(
        #[unsafe(naked)]
        #[unsafe(export_name = concat!("mxbridge_", stringify!($name)))]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(jump!($name))
        }
    )+};
}

// build.rs writes this call, with the name of every function.
include!(concat!(env!("OUT_DIR"), "/link_names.rs"));
