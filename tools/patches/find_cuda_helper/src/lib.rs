//! Replaces the crate through which `cust` looks for a CUDA toolkit at build time.
//!
//! `src/device/cuda/driver.rs` says why, and defines the symbols that `cust` would have got from `libcuda`.

/// Links nothing, because mxbridge opens the driver when it first needs it.
pub fn include_cuda() {
    println!("cargo:rerun-if-changed=build.rs");
}
