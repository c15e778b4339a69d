//! The array half of Apache MXNet's C ABI.
//!
//! Each module uses only those declared above it. `docs/architecture.md` says what each is for.

#![allow(dead_code, unused_imports)]

mod error;

#[allow(unsafe_code)]
mod platform;

mod context;
mod dtype;
mod layout;

#[allow(unsafe_code)]
mod device;

#[allow(unsafe_code)]
mod kernels;
