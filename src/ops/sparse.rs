//! Calls that have a sparse input or output.

use super::call::Call;
use crate::error::{Result, bail};

pub fn run(call: &Call) -> Result<()> {
    bail!(Type, "{} takes only dense arrays", call.operator.name)
}
