//! Loads PTX modules into a context, and launches their kernels.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::marker::PhantomData;

use bytemuck::Pod;
use cust::device::DeviceAttribute;
use cust::module::Module;
use cust::sys::{self, CUfunction};

use super::context::in_relaxed_capture_mode;
use super::driver_error::Check;
use super::{Gpu, Stream};
use crate::error::{Result, ensure};

const BLOCK_THREADS: u32 = 256;
/// The most blocks in a grid for each multiprocessor: twice as many as it runs at once. More would only add to the cost
/// of scheduling.
const BLOCKS_PER_MULTIPROCESSOR: u32 = 16;

/// An entry of a PTX file, which takes one `P` by value. Declare it as a `static`.
pub struct Kernel<P> {
    ptx: &'static str,
    name: &'static str,
    params: PhantomData<fn(P)>,
}

impl<P: Pod> Kernel<P> {
    pub const fn new(ptx: &'static str, name: &'static str) -> Self {
        Self { ptx, name, params: PhantomData }
    }
}

#[derive(Clone, Copy)]
struct Function {
    handle: CUfunction,
    most_blocks: u32,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}

/// A context's loaded modules. Dropping them unloads them, for which the context must be current and drained.
#[derive(Default)]
pub struct Modules {
    by_ptx: HashMap<&'static str, Module>,
    /// The kernels that have been looked up, by the address of their `Kernel`.
    functions: HashMap<usize, Function>,
}

impl Stream<'_> {
    /// Launches a kernel with enough threads for a grid-stride loop over `items`.
    ///
    /// # Safety
    ///
    /// Given `params`, the kernel must align each access. It must touch only this device's memory, and only the regions
    /// that were passed to [`Gpu::enqueue`] or scratch memory from this `Stream`.
    pub unsafe fn launch<P: Pod>(&self, kernel: &'static Kernel<P>, items: usize, params: &P) -> Result<()> {
        if items == 0 {
            return Ok(());
        }
        let Function { handle, most_blocks } = self.gpu.function(kernel)?;
        let blocks = items.div_ceil(BLOCK_THREADS as usize).min(most_blocks as usize) as u32;
        let mut params = [std::ptr::from_ref(params).cast_mut().cast()];
        let (stream, params, extra) = (self.id.handle(), params.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: the entry takes as many bytes as a `P` has, which the driver copies before it returns.
        unsafe { sys::cuLaunchKernel(handle, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, params, extra) }.check()?;
        Ok(())
    }
}

impl Gpu {
    /// Loads a kernel now. Otherwise its first launch loads it, which may wait for all work on the device.
    pub fn load<P: Pod>(&self, kernel: &'static Kernel<P>) -> Result<()> {
        let _entered = self.context.enter()?;
        self.function(kernel).map(drop)
    }

    /// Looks up a kernel, and loads its module on first use. The context must be current.
    fn function<P: Pod>(&self, kernel: &'static Kernel<P>) -> Result<Function> {
        let Kernel { ptx, name, .. } = *kernel;
        let (mut loaded, key) = (self.modules.lock(), std::ptr::from_ref(kernel).addr());
        if let Some(function) = loaded.functions.get(&key) {
            return Ok(*function);
        }
        let param = format!(" {name}_param_0[{}]", size_of::<P>());
        ensure!(ptx.contains(&param), Internal, "a bug in mxbridge: the PTX declares no{param}");
        let module = match loaded.by_ptx.entry(ptx) {
            Entry::Occupied(module) => module.into_mut(),
            Entry::Vacant(place) => place.insert(in_relaxed_capture_mode(|| Module::from_ptx(ptx, &[]).check())?),
        };
        let handle = in_relaxed_capture_mode(|| module.get_function(name).check())?.to_raw();
        let multiprocessors = self.device.get_attribute(DeviceAttribute::MultiprocessorCount).check()?;
        let function = Function { handle, most_blocks: multiprocessors as u32 * BLOCKS_PER_MULTIPROCESSOR };
        loaded.functions.insert(key, function);
        Ok(function)
    }
}
