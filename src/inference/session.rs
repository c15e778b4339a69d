//! One session of ONNX Runtime, which reads and writes our arrays where they lie.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use ort_sys::{OrtAllocatorType, OrtMemType, OrtMemoryInfo, OrtRunOptions, OrtSession, OrtSessionOptions, OrtValue};

use super::runtime::{Owned, Runtime};
use crate::device::cuda::StreamId;
use crate::dtype::Scalar;
use crate::error::{Result, error};
use crate::graph::onnx::{self, NamedConstant};
use crate::kernels::gpu::Launch;
use crate::kernels::{View, ViewMut, parallel};

/// A GPU's id and the stream to run on, or `None` for the host.
pub type Placement = Option<(i32, StreamId)>;

/// Whether a session has threads and memory to itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resources {
    /// It has its own memory arena, and its own threads, which spin between the nodes of a run and sleep between runs.
    Dedicated,
    /// It has no arena, and runs on the runtime's global threads or, where those are missing, on the caller's alone.
    /// This is for programs of which a process may have hundreds: single operators, and the buckets of a module.
    Shared,
}

pub struct Session {
    runtime: &'static Runtime,
    session: Owned<OrtSession>,
    run_options: Owned<OrtRunOptions>,
    /// Where the inputs and outputs are.
    memory: Owned<OrtMemoryInfo>,
    is_on_gpu: bool,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
    /// The runtime may go on reading these, so they are dropped after the session.
    _weights: Vec<NamedConstant>,
}

// SAFETY: ONNX Runtime lets any number of threads run a session at once. The other objects are only read.
unsafe impl Send for Session {}
// SAFETY: as for `Send`.
unsafe impl Sync for Session {}

fn c_strings<'a>(names: impl Iterator<Item = &'a str>) -> Vec<CString> {
    names.map(|name| CString::new(name).expect("a graph's names have no NUL")).collect()
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

impl Runtime {
    fn memory(&self, name: &CStr, device: i32) -> Result<Owned<OrtMemoryInfo>> {
        let (api, allocator, kind) = (self.api, OrtAllocatorType::OrtDeviceAllocator, OrtMemType::OrtMemTypeDefault);
        // SAFETY: the name is a C string, and the call makes a memory info.
        unsafe {
            self.create(api.ReleaseMemoryInfo, |out| {
                (api.CreateMemoryInfo)(name.as_ptr(), allocator, device, kind, out)
            })
        }
    }

    /// Wraps memory as a tensor, with no copy.
    ///
    /// # Safety
    ///
    /// `data` must be a contiguous and aligned array of that shape and dtype in `memory`, while the result is used.
    unsafe fn wrap(
        &self,
        memory: &Owned<OrtMemoryInfo>,
        data: *const u8,
        shape: &[i64],
        dtype: Scalar,
    ) -> Result<Owned<OrtValue>> {
        let (api, bytes) = (self.api, shape.iter().product::<i64>() as usize * dtype.size());
        // SAFETY: the enum has each of ONNX's numbers. The caller vouches for the memory, and the call makes a value.
        unsafe {
            let dtype = std::mem::transmute::<i32, ort_sys::ONNXTensorElementDataType>(onnx::data_type(dtype));
            let (data, create) = (data.cast_mut().cast(), api.CreateTensorWithDataAsOrtValue);
            self.create(api.ReleaseValue, |out| {
                create(memory.pointer, data, bytes, shape.as_ptr(), shape.len(), dtype, out)
            })
        }
    }

    fn session_options(&self, resources: Resources) -> Result<Owned<OrtSessionOptions>> {
        let api = self.api;
        // SAFETY: the first call makes the options that the others take, and the texts are C strings.
        unsafe {
            let options = self.create(api.ReleaseSessionOptions, |out| (api.CreateSessionOptions)(out))?;
            if resources == Resources::Shared {
                // Each session's arena would keep the most memory that it ever needed.
                self.check((api.DisableCpuMemArena)(options.pointer))?;
                if self.has_shared_threads() {
                    return self.check((api.DisablePerSessionThreads)(options.pointer)).map(|()| options);
                }
            }
            let count = if resources == Resources::Dedicated { parallel::threads() } else { 1 };
            // With no count, the runtime would pin a thread to each core of the machine, whichever the process may use.
            self.check((api.SetIntraOpNumThreads)(options.pointer, count as c_int))?;
            // Each session has its own threads, which would otherwise spin on while another model runs.
            let key = c"session.force_spinning_stop".as_ptr();
            self.check((api.AddSessionConfigEntry)(options.pointer, key, c"1".as_ptr())).map(|()| options)
        }
    }

    fn use_cuda(&self, options: &Owned<OrtSessionOptions>, device: i32, stream: StreamId) -> Result<()> {
        let (api, device) = (self.api, CString::new(device.to_string()).expect("a number has no NUL"));
        // TF32 would round products to 10 bits. An exhaustive search for algorithms would recur for each image size.
        let settings = [(c"device_id", &*device), (c"use_tf32", c"0"), (c"cudnn_conv_algo_search", c"HEURISTIC")];
        let (keys, values) = (settings.map(|(key, _)| key.as_ptr()), settings.map(|(_, value)| value.as_ptr()));
        let stream = ptr::with_exposed_provenance_mut(stream.number() as usize);
        // SAFETY: the first call makes the object that the others take, and the lists hold C strings. The session
        // runs only while `stream` is current, and so alive.
        unsafe {
            let cuda = self.create(api.ReleaseCUDAProviderOptions, |out| (api.CreateCUDAProviderOptions)(out))?;
            self.check((api.UpdateCUDAProviderOptions)(cuda.pointer, keys.as_ptr(), values.as_ptr(), keys.len()))?;
            self.check((api.UpdateCUDAProviderOptionsWithValue)(
                cuda.pointer,
                c"user_compute_stream".as_ptr(),
                stream,
            ))?;
            self.check((api.SessionOptionsAppendExecutionProvider_CUDA_V2)(options.pointer, cuda.pointer))
        }
    }
}

impl Session {
    pub fn start(model: onnx::Model, placement: Placement, resources: Resources) -> Result<Self> {
        let runtime = Runtime::get()?;
        let (api, options, host) = (runtime.api, runtime.session_options(resources)?, runtime.memory(c"Cpu", 0)?);
        if let Some((device, stream)) = placement {
            runtime.use_cuda(&options, device, stream).map_err(|error| {
                let advice = "replace onnxruntime with `pip install 'onnxruntime-gpu[cuda,cudnn]'`, or use the CPU";
                error!(Device, "a model on gpu({device}) needs ONNX Runtime's CUDA provider; {advice} ({error})")
            })?;
        }
        let (input_names, output_names) = (c_strings(model.input_names()), c_strings(model.output_names()));
        // The weights are passed from memory, so no file of this name is read.
        let (encoded, weights) = model.encode_apart("weights")?;
        let names = c_strings(weights.iter().map(|(name, _)| &name[..]));
        // SAFETY: each weight's bytes are an array of its shape, which the allocator aligned and the session keeps.
        // The lists have equal lengths, and each call that makes an object is paired with its release.
        let (session, run_options) = unsafe {
            let wrap =
                |(_, weight): &NamedConstant| runtime.wrap(&host, weight.bytes.as_ptr(), &weight.shape, weight.dtype);
            let values = weights.iter().map(wrap).collect::<Result<Vec<_>>>()?;
            let list: Vec<_> = values.iter().map(|value| value.pointer.cast_const()).collect();
            let add = api.AddExternalInitializers;
            runtime.check(add(options.pointer, pointers(&names).as_ptr(), list.as_ptr(), list.len()))?;
            let (create, data) = (api.CreateSessionFromArray, encoded.as_ptr().cast());
            let start = |out| create(runtime.environment, data, encoded.len(), options.pointer, out);
            let session = runtime.create(api.ReleaseSession, start)?;
            let run_options = runtime.create(api.ReleaseRunOptions, |out| (api.CreateRunOptions)(out))?;
            // Our own record of the stream's work orders what follows, so a run need not wait for the GPU.
            let key = c"disable_synchronize_execution_providers".as_ptr();
            runtime.check((api.AddRunConfigEntry)(run_options.pointer, key, c"1".as_ptr()))?;
            (session, run_options)
        };
        Ok(Self {
            runtime,
            session,
            run_options,
            memory: placement.map_or(Ok(host), |(device, _)| runtime.memory(c"Cuda", device))?,
            is_on_gpu: placement.is_some(),
            input_names,
            output_names,
            _weights: weights,
        })
    }

    /// Runs on the host. The runtime refuses an output whose shape or dtype is not the one that it computes.
    pub fn run(&self, inputs: &[View], outputs: &[ViewMut]) -> Result<()> {
        assert!(!self.is_on_gpu);
        // SAFETY: safe code has views of host memory only.
        unsafe { self.run_on(inputs, outputs) }
    }

    /// Enqueues a run. The launch must be on the session's stream.
    pub fn launch(&self, launch: Launch) -> Result<()> {
        assert!(self.is_on_gpu);
        // SAFETY: the views are of the GPU's memory, and only its kernels get them.
        unsafe {
            let (inputs, outputs) = launch.views();
            self.run_on(inputs, outputs)
        }
    }

    /// # Safety
    ///
    /// The views must be of the memory that the session was started for.
    unsafe fn run_on(&self, inputs: &[View], outputs: &[ViewMut]) -> Result<()> {
        assert_eq!((inputs.len(), outputs.len()), (self.input_names.len(), self.output_names.len()));
        let wrap = |view: &View| {
            assert!(view.layout().is_contiguous() && view.data().addr().is_multiple_of(view.scalar().size()));
            // SAFETY: the view is such an array, as asserted, and outlives the value.
            unsafe { self.runtime.wrap(&self.memory, view.data(), view.layout().shape(), view.scalar()) }
        };
        let values = inputs.iter().chain(outputs.iter().map(|view| &**view)).map(wrap).collect::<Result<Vec<_>>>()?;
        let mut list: Vec<_> = values.iter().map(|value| value.pointer).collect();
        let (reads, writes) = list.split_at_mut(inputs.len());
        // SAFETY: there is a name for each value. The runtime only reads the inputs, and the outputs are writable.
        unsafe {
            self.runtime.check((self.runtime.api.Run)(
                self.session.pointer,
                self.run_options.pointer,
                pointers(&self.input_names).as_ptr(),
                reads.as_ptr().cast(),
                reads.len(),
                pointers(&self.output_names).as_ptr(),
                writes.len(),
                writes.as_mut_ptr(),
            ))
        }
    }
}
