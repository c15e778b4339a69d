//! Runs when the library is loaded, and when the process exits.

use super::state::report_leaks;
use crate::error::catch_panic;
use crate::observe::{self, origins, profiler};
use crate::platform::sanitizers::Hidden;
use crate::platform::{self, Hook};

#[used]
#[unsafe(link_section = ".init_array.00101")]
static ON_LOAD: Hook = on_load;

/// This runs after every `atexit` handler and C++ destructor, so what those free is no leak.
#[used]
#[unsafe(link_section = ".fini_array.00101")]
static ON_EXIT: Hook = on_exit;

extern "C" fn on_load() {
    platform::start();
    let _hidden = Hidden::begin();
    observe::start();
}

extern "C" fn on_exit() {
    let _hidden = Hidden::begin();
    let _ = catch_panic(|| {
        profiler::finish_at_exit();
        if origins::are_kept() {
            report_leaks();
        }
        Ok(())
    });
}
