//! The lists of texts and of handles that the functions of symbols and executors return.

use std::ffi::{c_char, c_void};

use crate::capi::returned::Kept;
use crate::error::Result;
use crate::handle::{Table, TableValue};

impl Kept {
    /// The number of texts, and their list.
    pub fn texts<T: Into<Vec<u8>>>(&mut self, texts: impl IntoIterator<Item = T>) -> Result<(u32, *mut *const c_char)> {
        let addresses = texts.into_iter().map(|text| self.text(text)).collect::<Result<Vec<_>>>()?;
        Ok((addresses.len() as u32, self.list(addresses)))
    }

    /// A list of a new handle for each value, and NULL for each `None`. It makes all of them or none.
    pub fn handles<T: TableValue>(&mut self, table: &Table<T>, values: Vec<Option<T>>) -> Result<*mut *mut c_void> {
        let slots = values.iter().map(|_| table.reserve()).collect::<Result<Vec<_>>>()?;
        let handles = slots.into_iter().zip(values).map(|(slot, value)| value.map(|value| slot.fill(value).into()));
        Ok(self.list(handles.map(|handle| handle.unwrap_or(std::ptr::null_mut())).collect()))
    }
}
