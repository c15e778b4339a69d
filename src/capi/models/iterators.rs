//! The functions of data iterators.

use std::ffi::{c_char, c_int, c_void};

use once_cell::race::OnceBox;

use crate::capi::args::{OutPtr, StrPtr, settings};
use crate::capi::errors::{guard, guard_as};
use crate::capi::ops::{Strings, describe_parameter};
use crate::capi::returned::{keep, result_buffer};
use crate::capi::tables::new_array;
use crate::capi::types::NDArrayHandle;
use crate::error::{Result, error};
use crate::handle::{Handle, Kind, declare_table};
use crate::io::Exclusive;
use crate::iterators::{Batch, Batches, CREATORS, Creator};
use crate::observe::Category;
use crate::ops::Given;

/// A kind of data iterator. It is never freed.
pub type DataIterCreator = *mut c_void;
/// A data iterator. Threads take turns with it, and a forked child cannot use it. Whoever is given one frees it once,
/// with `MXDataIterFree`.
pub type DataIterHandle = *mut c_void;

pub struct DataIter {
    batches: Box<dyn Batches>,
    current: Option<Batch>,
}

declare_table!(pub static ITERATORS: Exclusive<DataIter> as Iterator);

fn creator_handle(index: usize) -> Handle {
    Handle::permanent(Kind::IteratorCreator, index as u32)
}

fn index_of(creator: DataIterCreator) -> Result<usize> {
    let handle = Handle::from(creator);
    (0..CREATORS.len())
        .find(|&index| creator_handle(index) == handle)
        .ok_or_else(|| handle.refuse(Kind::IteratorCreator))
}

fn with_batch<R>(handle: DataIterHandle, read: impl FnOnce(&Batch) -> Result<R>) -> Result<R> {
    let missing = || error!(Value, "there is no batch; there is one after MXDataIterNext has given 1");
    ITERATORS.get(handle)?.with(|iterator| read(iterator.current.as_ref().ok_or_else(missing)?))
}

/// Lists the kinds of iterators: CSVIter and ImageRecordIter. The list is valid until this thread calls this function
/// again.
#[unsafe(no_mangle)]
pub extern "C" fn MXListDataIters(out_size: OutPtr<u32>, out_array: OutPtr<*mut DataIterCreator>) -> c_int {
    guard(|| {
        let (out_size, out_array) = (out_size.check("out_size")?, out_array.check("out_array")?);
        out_array.set(keep(result_buffer!(), |kept| {
            Ok(kept.list((0..CREATORS.len()).map(|index| creator_handle(index).into()).collect()))
        })?);
        out_size.set(CREATORS.len() as u32);
        Ok(())
    })
}

/// Describes a kind of iterator and its parameters. mxbridge owns the strings and lists, which stay valid for ever.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetIterInfo(
    creator: DataIterCreator,
    name: OutPtr<*const c_char>,
    description: OutPtr<*const c_char>,
    num_args: OutPtr<u32>,
    arg_names: OutPtr<*mut *const c_char>,
    arg_type_infos: OutPtr<*mut *const c_char>,
    arg_descriptions: OutPtr<*mut *const c_char>,
) -> c_int {
    static DESCRIPTIONS: OnceBox<Vec<[Strings; 4]>> = OnceBox::new();
    let describe = |creator: &Creator| {
        let (names, types, abouts): (Vec<_>, Vec<_>, Vec<_>) =
            creator.parameters().iter().map(describe_parameter).collect();
        [Strings::new([creator.name, creator.about]), Strings::new(names), Strings::new(types), Strings::new(abouts)]
    };
    guard(|| {
        let (texts, num_args) = ([name.check("name")?, description.check("description")?], num_args.check("num_args")?);
        let lists = [
            arg_names.check("arg_names")?,
            arg_type_infos.check("arg_type_infos")?,
            arg_descriptions.check("arg_descriptions")?,
        ];
        let [own, columns @ ..] =
            &DESCRIPTIONS.get_or_init(|| Box::new(CREATORS.iter().map(describe).collect()))[index_of(creator)?];
        num_args.set(columns[0].len() as u32);
        texts.into_iter().enumerate().for_each(|(index, out)| out.set(own.get(index)));
        lists.into_iter().zip(columns).for_each(|(out, column)| out.set(column.list()));
        Ok(())
    })
}

/// Opens an iterator, at the start of its first epoch. Values are written as Python prints them, and a key that is no
/// parameter is ignored. An augmentation that mxbridge lacks is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXDataIterCreateIter(
    handle: DataIterCreator,
    num_param: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
    out: OutPtr<DataIterHandle>,
) -> c_int {
    guard_as(Category::File, || {
        out.set_with("out", || {
            // SAFETY: each list is NULL or has `num_param` items.
            let (creator, given) = (&CREATORS[index_of(handle)?], unsafe { settings(num_param, keys, vals) }?);
            let batches = creator.open(Given(&given)).map_err(|error| error.about(creator.name))?;
            ITERATORS.insert(DataIter { batches, current: None })
        })
    })
}

/// Reads the next batch. `*out` is 1, or 0 at the end of the epoch. After an error, it fails until
/// `MXDataIterBeforeFirst`.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterNext(handle: DataIterHandle, out: OutPtr<c_int>) -> c_int {
    let advance = |iterator: &mut DataIter| {
        iterator.current = None;
        iterator.current = iterator.batches.next()?;
        Ok(iterator.current.is_some().into())
    };
    guard_as(Category::File, || out.set_with("out", || ITERATORS.get(handle)?.with(advance)))
}

/// Starts a new epoch, which has every sample.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterBeforeFirst(handle: DataIterHandle) -> c_int {
    let restart = |iterator: &mut DataIter| {
        iterator.batches.restart();
        iterator.current = None;
        Ok(())
    };
    guard(|| ITERATORS.get(handle)?.with(restart))
}

/// Gives a new handle for the batch's data, on the CPU. Later batches leave the array as it is.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetData(handle: DataIterHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || with_batch(handle, |batch| Ok(batch.data.clone()))))
}

/// As `MXDataIterGetData`, for the labels. With one for each sample, they are a vector.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetLabel(handle: DataIterHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || with_batch(handle, |batch| Ok(batch.label.clone()))))
}

/// Gives each sample's id, or its row's number. The list is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetIndex(
    handle: DataIterHandle,
    out_index: OutPtr<*mut u64>,
    out_size: OutPtr<u64>,
) -> c_int {
    guard(|| {
        let (out_index, out_size) = (out_index.check("out_index")?, out_size.check("out_size")?);
        let indices = with_batch(handle, |batch| Ok(batch.indices.clone()))?;
        let size = indices.len() as u64;
        out_index.set(keep(result_buffer!(), |kept| Ok(kept.list(indices)))?);
        out_size.set(size);
        Ok(())
    })
}

/// Gives the number of samples at the batch's end that only fill it up.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterGetPadNum(handle: DataIterHandle, pad: OutPtr<c_int>) -> c_int {
    guard(|| pad.set_with("pad", || with_batch(handle, |batch| Ok(batch.padding as c_int))))
}

/// Frees an iterator, and closes its files. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXDataIterFree(handle: DataIterHandle) -> c_int {
    guard(|| ITERATORS.free(handle))
}
