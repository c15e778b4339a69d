//! Compares a generated file with the committed one, or writes it.

use std::path::Path;
use std::{env, fs};

/// Fails if the file at `path` differs from `generated`. With `MXBRIDGE_WRITE` set, it writes the file instead.
pub fn emit(path: &str, generated: &str) {
    if fs::read_to_string(path).is_ok_and(|committed| committed == generated) {
        return;
    }
    assert!(env::var_os("MXBRIDGE_WRITE").is_some(), "{path} is stale; run `make generate`");
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, generated).unwrap();
}
