//! Finds the installed mxbridge, links to it, and turns its headers into Rust.

use std::env;
use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let library = pkg_config::probe_library("mxbridge")?;
    bindgen::builder()
        .header_contents("wrapper.h", "#include <mxnet/c_api.h>\n#include <mxbridge/dlpack.h>")
        .clang_args(library.include_paths.iter().map(|path| format!("-I{}", path.display())))
        .allowlist_item("(MX|NN|DL).*")
        // The values already carry their enum's name.
        .prepend_enum_name(false)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new().rerun_on_header_files(false)))
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("mxbridge.rs"))?;
    Ok(())
}
