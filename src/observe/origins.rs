//! Remembers where the program made each handle, if `MXBRIDGE_REPORT_LEAKS` is set.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use super::{Name, Observer};
use crate::platform::{PerProcess, loader};

/// The most frames that are looked at, the library's included, and the most of the program's that are kept.
const CAPTURED_FRAMES: usize = 64;
const KEPT_FRAMES: usize = 12;

/// The C function that made a handle, and the program's frames that led to it, the innermost first.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Origin {
    pub function: String,
    pub stack: Vec<String>,
}

#[derive(Default)]
struct Origins {
    /// The origin of each slot's latest handle.
    by_slot: HashMap<u32, Arc<Origin>>,
    /// A stack gets its names when it is first seen, since a plug-in may be unloaded before the report.
    by_stack: HashMap<Vec<usize>, Arc<Origin>>,
}

static ORIGINS: PerProcess<Mutex<Origins>> = PerProcess::new(Mutex::default);

thread_local!(static FUNCTION: Cell<Option<&'static str>> = const { Cell::new(None) });

/// Sets the C function that this thread is in, and returns the previous one.
pub(super) fn set_function(function: Option<&'static str>) -> Option<&'static str> {
    FUNCTION.replace(function)
}

#[inline(always)]
pub fn are_kept() -> bool {
    Observer::Origins.is_on()
}

/// Records the caller's stack as the origin of the handle in `slot`.
#[cold]
pub fn record(slot: u32) {
    let mut addresses = Vec::with_capacity(CAPTURED_FRAMES);
    backtrace::trace(|frame| {
        addresses.push(frame.ip().addr());
        addresses.len() < CAPTURED_FRAMES
    });
    let known = ORIGINS.lock().by_stack.get(&addresses).cloned();
    // Naming takes the dynamic loader's lock, whose holder may be making a handle in a constructor.
    let origin = known.unwrap_or_else(|| Arc::new(name_frames(&addresses)));
    let mut origins = ORIGINS.lock();
    origins.by_stack.insert(addresses, origin.clone());
    origins.by_slot.insert(slot, origin);
}

pub fn of(slot: u32) -> Option<Arc<Origin>> {
    are_kept().then(|| ORIGINS.lock().by_slot.get(&slot).cloned()).flatten()
}

fn name_frames(addresses: &[usize]) -> Origin {
    let function = Name::Static(FUNCTION.get().unwrap_or("mxbridge")).text().into_owned();
    let frames: Vec<_> = addresses.iter().filter(|address| **address != 0).flat_map(|&at| frames_at(at)).collect();
    let first_outside = frames.iter().position(|frame| frame.0 == function).map_or(0, |entry| entry + 1);
    let in_cpp_layer = frames[first_outside..].iter().take_while(|frame| frame.1.contains("/mxbridge/cpp/")).count();
    let outside = &frames[first_outside + in_cpp_layer..];
    let end = outside.iter().position(|frame| frame.0 == "main").map_or(outside.len(), |main| main + 1);
    let stack = outside[..end].iter().take(KEPT_FRAMES).map(|(name, place)| format!("{name} at {place}")).collect();
    Origin { function, stack }
}

/// The function's name and the place of each frame at a return address. Inlining makes several.
fn frames_at(address: usize) -> Vec<(String, String)> {
    let (pointer, mut frames) = (std::ptr::without_provenance_mut::<c_void>(address), Vec::new());
    // The offset is that of the call itself, as `addr2line` needs it.
    let in_file = || loader::locate(address - 1).unwrap_or_else(|| format!("{address:#x}"));
    backtrace::resolve(pointer, |symbol| {
        let in_source = symbol.filename().zip(symbol.lineno()).map(|(file, line)| format!("{}:{line}", file.display()));
        frames.push((symbol.name().map_or("?".into(), |name| format!("{name:#}")), in_source.unwrap_or_else(in_file)));
    });
    if frames.is_empty() { vec![("?".into(), in_file())] } else { frames }
}
