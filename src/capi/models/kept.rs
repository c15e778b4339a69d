//! Keeps the lists and texts that a function returns, until the thread calls that function again.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};

use crate::capi::returned::{thread_is_exiting, with_result_buffer};
use crate::error::{Result, error};
use crate::handle::{Table, TableValue};

thread_local!(static KEPT: RefCell<BTreeMap<&'static str, Kept>> = const { RefCell::new(BTreeMap::new()) });

/// The results of one call.
#[derive(Default)]
pub struct Kept(Vec<Box<dyn Any>>);

/// Runs `work`, and keeps what it has made in place of what the last call with this name made.
pub fn keeping<R>(function: &'static str, work: impl FnOnce(&mut Kept) -> Result<R>) -> Result<R> {
    KEPT.try_with(|outermost| {
        let mut kept = Kept::default();
        let result = work(&mut kept)?;
        with_result_buffer(outermost, RefCell::default, |all| all.borrow_mut().insert(function, kept));
        Ok(result)
    })
    .map_err(thread_is_exiting)?
}

impl Kept {
    pub fn list<T: 'static>(&mut self, items: impl IntoIterator<Item = T>) -> *mut T {
        let mut items: Vec<_> = items.into_iter().collect();
        // An empty list still gets an address that is no null pointer and no handle.
        items.reserve(1);
        let start = items.as_mut_ptr();
        self.0.push(Box::new(items));
        start
    }

    pub fn text(&mut self, text: impl Into<Vec<u8>>) -> Result<*const c_char> {
        let text = CString::new(text).map_err(|_| error!(Value, "a text of the graph holds a NUL"))?;
        Ok(self.list(text.into_bytes_with_nul()).cast())
    }

    /// The number of texts, and their list.
    pub fn texts<T: Into<Vec<u8>>>(&mut self, texts: impl IntoIterator<Item = T>) -> Result<(u32, *mut *const c_char)> {
        let addresses = texts.into_iter().map(|text| self.text(text)).collect::<Result<Vec<_>>>()?;
        Ok((addresses.len() as u32, self.list(addresses)))
    }

    /// A list of a new handle for each value, and NULL for each `None`. It makes all of them or none.
    pub fn handles<T: TableValue>(&mut self, table: &Table<T>, values: Vec<Option<T>>) -> Result<*mut *mut c_void> {
        let slots = values.iter().map(|_| table.reserve()).collect::<Result<Vec<_>>>()?;
        let handles = slots.into_iter().zip(values).map(|(slot, value)| value.map(|value| slot.fill(value).into()));
        Ok(self.list(handles.map(|handle| handle.unwrap_or(std::ptr::null_mut()))))
    }
}
