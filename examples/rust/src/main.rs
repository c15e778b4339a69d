//! mxbridge from Rust, through bindgen, exchanging tensors with the dlpark crate.
//!
//!     PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig LD_LIBRARY_PATH=$PREFIX/lib cargo run

mod mx;

use std::error::Error;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, ThreadId};

use dlpark::ffi::{DLDataType, DLDevice};
use dlpark::metadata::Fixed;
use dlpark::versioned::Dlpack;

use mx::{Array, KvStore};

/// Large enough that operators are queued, so that a deleter can fall to one of mxbridge's threads.
const LENGTH: usize = 1 << 20;

/// Memory of ours, which says on which thread it came back.
struct Buffer {
    values: Vec<f32>,
    released: Sender<ThreadId>,
}

impl AsMut<[f32]> for Buffer {
    fn as_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // A panic in a deleter would abort the process, so a receiver that has gone is ignored.
        let _ = self.released.send(thread::current().id());
    }
}

fn dlpark_vector(mut values: Vec<f32>) -> Result<Dlpack, Box<dyn Error>> {
    let data = values.as_mut_ptr();
    let mut tensor = Fixed::new([values.len()], [1]).prepare()?.initialize(Box::new(values));
    tensor.set_data(data.cast()).set_dtype(DLDataType::of::<f32>()).set_device(DLDevice::CPU);
    // SAFETY: the fields describe the vector, which the tensor owns.
    Ok(unsafe { tensor.finish() })
}

fn exchange() -> Result<(), Box<dyn Error>> {
    let (released, releases) = mpsc::channel();
    let lent = Array::from_owner(Buffer { values: vec![10.0; LENGTH], released })?;
    let doubled = mx::invoke(c"_mul_scalar", &[&lent], &[(c"scalar", c"2")])?;
    drop(lent);
    let is_here = releases.recv()? == thread::current().id();
    println!("the deleter ran on {} thread", if is_here { "this" } else { "another" });

    let (store, result) = (KvStore::local()?, Array::from_dlpark(dlpark_vector(vec![2.0; LENGTH])?)?);
    store.init(7, &doubled)?;
    store.push(7, [&doubled, &doubled, &result])?;
    store.pull(7, &result)?;

    let exported = result.into_dlpark()?;
    // SAFETY: no work on the memory is queued, and no handle is left to queue any.
    let values = unsafe { exported.validate()?.cpu_slice::<f32>() }?;
    println!("pulled {} values, from {} to {}", values.len(), values[0], values[LENGTH - 1]);

    let error = store.pull(8, &doubled).expect_err("key 8 was never initialized");
    assert_eq!(error.kind, mx::sys::MXErrorKind_Key);
    println!("error: {error}");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    exchange()?;
    println!("live handles: {}", mx::live_handles()?);
    Ok(())
}
