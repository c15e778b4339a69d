//! Sets the shared library's link options, and makes a symbolic link with its SONAME.

use std::{env, io, os::unix::fs::symlink, path::PathBuf};

/// CMake and the Python package read the same file. The name does not follow the release's version.
const SONAME: &str = include_str!("SONAME").trim_ascii_end();

fn main() -> io::Result<()> {
    println!("cargo:rerun-if-changed=build.rs");
    for option in [
        &format!("-soname,{SONAME}"),
        // Exported tensors hold pointers to our deleters, so `dlclose` must not unmap us.
        "-z,nodelete",
        // An unresolved symbol fails the link and not the user's load.
        "-z,defs",
        // Another library with MXNet's names in the process must never receive our own calls.
        "-Bsymbolic",
    ] {
        println!("cargo:rustc-cdylib-link-arg=-Wl,{option}");
    }
    link_soname()
}

/// Programs linked against `target/<profile>` look for the SONAME, which cargo does not create.
fn link_soname() -> io::Result<()> {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let build_dir = out_dir.ancestors().find(|dir| dir.ends_with("build"));
    match build_dir.map(|dir| symlink("libmxbridge.so", dir.with_file_name(SONAME))) {
        Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
