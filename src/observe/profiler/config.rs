//! The profiler's settings, with MXNet's names and defaults.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Category, EVERYTHING};
use crate::error::{Result, bail, ensure, error};

const KEYS: &str = "filename, profile_all, profile_imperative, profile_memory, profile_api, profile_symbolic, \
                    continuous_dump, dump_period, aggregate_stats, profile_process and fresh";

const DEFAULT_FILE: &str = "profile.json";
const DEFAULT_PERIOD: Duration = Duration::from_secs(1);

pub struct Config {
    /// The trace file. Without one, only statistics are kept.
    pub(super) path: Option<PathBuf>,
    /// The bits of the categories to record.
    pub(super) categories: u32,
    /// How often the trace is written out while the profiler runs.
    pub(super) dump_period: Option<Duration>,
    /// Whether these settings are refused while the profiler runs, and otherwise clear its statistics.
    pub(super) is_fresh: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: Some(DEFAULT_FILE.into()),
            categories: EVERYTHING,
            dump_period: Some(DEFAULT_PERIOD),
            is_fresh: false,
        }
    }
}

/// A relative path is fixed now, so that it still names the same file after a change of directory.
fn trace_path(path: &Path) -> Result<Option<PathBuf>> {
    let absolute = (!path.as_os_str().is_empty()).then(|| std::path::absolute(path)).transpose();
    absolute.map_err(|why| error!(System, "cannot find the directory of {path:?}: {why}"))
}

impl Config {
    pub fn parse(settings: &[(&str, &CStr)]) -> Result<Self> {
        let (mut filename, mut period) = (Path::new(DEFAULT_FILE), DEFAULT_PERIOD);
        let (mut left_out, mut is_all, mut is_continuous, mut is_fresh) = (0, false, true, false);
        for &(key, value) in settings {
            let text = value.to_string_lossy();
            let flag = || match text.trim().to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(true),
                "false" | "0" => Ok(false),
                _ => bail!(Value, "{key} is {text:?}, but it must be True, False, 1 or 0"),
            };
            let unless_set = |category: Category| flag().map(|is_set| if is_set { 0 } else { category.bit() });
            match key {
                "filename" => filename = OsStr::from_bytes(value.to_bytes()).as_ref(),
                "profile_all" => is_all = flag()?,
                "profile_imperative" => left_out |= unless_set(Category::Operator)?,
                "profile_memory" => left_out |= unless_set(Category::Memory)?,
                "profile_api" => left_out |= unless_set(Category::Api)?,
                "continuous_dump" => is_continuous = flag()?,
                "fresh" => is_fresh = flag()?,
                "dump_period" => {
                    let seconds =
                        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                    let refuse = || error!(Value, "dump_period is {text:?}, but it must be from 0.001 to 1e18 seconds");
                    period = seconds.filter(|seconds| seconds.as_millis() > 0).ok_or_else(refuse)?;
                }
                "profile_process" => {
                    ensure!(text == "worker", Unsupported, "{key} is {text:?}, but every process is a \"worker\"");
                }
                // There are no symbols, statistics are always kept, and no separate file lists GPU memory.
                "profile_symbolic" | "aggregate_stats" => _ = flag()?,
                "gpu_memory_profile_filename_prefix" => {}
                _ => bail!(Value, "there is no setting {key:?}; the settings are {KEYS}"),
            }
        }
        let categories = if is_all { EVERYTHING } else { EVERYTHING & !left_out };
        Ok(Self { path: trace_path(filename)?, categories, dump_period: is_continuous.then_some(period), is_fresh })
    }
}
