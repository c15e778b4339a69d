//! Brings a caller's arrays, of any layout and device, to the form that a table's loops take.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::context::Context;
use crate::dtype::Scalar;
use crate::engine::{self, Access};
use crate::error::{Result, ensure};
use crate::io::zeros;
use crate::kernels::{self, ViewMut};
use crate::layout::{Layout, Tuple};
use crate::ndarray::{Dense, Overwrite, compute_now, with_bytes};
use crate::ops::launch;

/// The elements in row-major order. A uint64 above the range of int64 keeps its bits.
pub fn read_integers(array: &Dense, name: &str) -> Result<Vec<i64>> {
    let scalar = array.scalar()?;
    ensure!(scalar.is_integer(), Type, "{name} has dtype {scalar}, but it must hold integers");
    read(array, Scalar::Int64).map_err(|error| error.about(name))
}

/// The elements in row-major order, of an array that must have this shape.
pub fn read_floats(array: &Dense, name: &str, shape: &[i64]) -> Result<Vec<f32>> {
    check_floats(array, name, shape)?;
    read(array, Scalar::Float32).map_err(|error| error.about(name))
}

fn read<T: bytemuck::Pod + Default>(array: &Dense, scalar: Scalar) -> Result<Vec<T>> {
    let (mut list, layout) = (zeros(array.layout().size())?, Layout::contiguous(array.shape())?);
    let copy = array.context().is_gpu().then(|| array.duplicate(Context::CPU)).transpose()?;
    compute_now(&[copy.as_ref().unwrap_or(array)], &[], |views, _| {
        let copy = if views[0].scalar() == scalar { kernels::copy } else { kernels::cast };
        copy(&views[0], &ViewMut::from_slice(&mut list, scalar, &layout));
        Ok(())
    })?;
    Ok(list)
}

pub fn check_floats(array: &Dense, name: &str, shape: &[i64]) -> Result<()> {
    let (scalar, found, shape) = (array.scalar()?, Tuple(array.shape()), Tuple(shape));
    ensure!(scalar.is_float() && scalar.is_mxnet(), Type, "{name} has dtype {scalar}, but it must hold floats");
    ensure!(found.0 == shape.0, Value, "{name} has shape {found}, but it must have {shape}");
    Ok(())
}

/// An array whose elements are a slice of float32 on the host, and have no work queued.
pub struct HostFloats(Dense);

impl HostFloats {
    fn is_slice(array: &Dense) -> bool {
        let is_packed = array.layout().is_contiguous() && array.data().cast::<f32>().is_aligned();
        is_packed && array.dtype() == Scalar::Float32.into() && !array.context().is_gpu()
    }

    /// The array itself, or a copy.
    pub fn of_input(array: &Dense, name: &str, shape: &[i64]) -> Result<Self> {
        check_floats(array, name, shape)?;
        let ready = || {
            let mut floats = array.clone();
            if !Self::is_slice(array) {
                floats = Dense::empty(shape, Scalar::Float32, Context::CPU)?;
                launch::copy(array, &floats)?;
            }
            floats.wait(Access::Read, None).map(|_| Self(floats))
        };
        ready().map_err(|error| error.about(name))
    }

    /// The array itself, or a new one that [`Self::copy_to`] then copies there.
    pub fn for_output(out: &Dense, shape: &[i64]) -> Result<Self> {
        check_floats(out, "out", shape)?;
        out.check_writable().map_err(|error| error.about("out"))?;
        if !Self::is_slice(out) {
            return Dense::empty(shape, Scalar::Float32, Context::CPU).map(Self);
        }
        engine::wait(&[out.overwritten()], None).map(|_| Self(out.clone()))
    }

    pub fn overwrite(&self, write: impl FnOnce(&mut [f32])) -> Result<()> {
        with_bytes(&[], Overwrite(&self.0), |_, mut bytes| {
            // An empty slice of bytes is not aligned.
            write(if bytes[0].is_empty() { &mut [] } else { cast_slice_mut(bytes[0]) });
            Ok(())
        })
    }

    pub fn copy_to(&self, out: &Dense) -> Result<()> {
        launch::copy(&self.0, out)
    }

    pub fn read_all<R>(all: &[&Self], read: impl FnOnce(&[&[f32]]) -> Result<R>) -> Result<R> {
        with_bytes(&Vec::from_iter(all.iter().map(|floats| &floats.0)), &[], |bytes, _| {
            read(&Vec::from_iter(bytes.iter().map(|bytes| if bytes.is_empty() { &[] } else { cast_slice(bytes) })))
        })
    }
}
