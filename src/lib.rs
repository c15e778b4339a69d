//! The array half of Apache MXNet's C ABI.
//!
//! Each module uses only those declared above it. `docs/architecture.md` says what each is for.

mod error;

#[allow(unsafe_code)]
mod platform;

mod nesting;

mod interrupt;

mod observe;

mod context;
mod dtype;
mod layout;

mod handle;

#[allow(unsafe_code)]
mod device;

mod engine;

mod storage;

#[allow(unsafe_code)]
mod kernels;

mod ndarray;

#[allow(unsafe_code)]
mod dlpack;

mod ops;

mod io;

mod lock;
mod settings;

mod optimizer;

mod collective;

mod table;

mod kvstore;

#[cfg(feature = "models")]
mod image;

#[cfg(feature = "models")]
mod iterators;

#[cfg(feature = "models")]
mod graph;

#[cfg(feature = "models")]
mod inference;

#[allow(unsafe_code)]
mod capi;

/// The families of operators that modules after `ops` declare. They are listed here so that `ops` knows none of them.
const LATER_OPERATORS: &[fn(&mut ops::Registry)] = &[
    #[cfg(feature = "models")]
    image::declare,
];

#[cfg(test)]
#[path = "../tools/generate/declarations/mod.rs"]
pub mod generate;

/// Settings under which a property test tries the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0x6d78), failure_persistence: None, ..Config::default() }
}

/// As [`seeded`], unless `PROPTEST_CASES` asks for a longer run.
#[cfg(test)]
fn fuzzing(cases: u32) -> proptest::test_runner::Config {
    let chosen = proptest::test_runner::Config { failure_persistence: None, ..Default::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { chosen } else { seeded(cases) }
}
