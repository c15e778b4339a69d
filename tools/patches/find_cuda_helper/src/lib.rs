//! Replaces the crate through which `cust` looks for a CUDA toolkit at build time.

/// Links nothing, because mxbridge opens the driver when it first needs it.
pub fn include_cuda() {
    println!("cargo:rerun-if-changed=build.rs");
}
