//! Finds the library's operators, and calls them.

use std::ffi::{CStr, c_int};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::Object;
use crate::array::{Array, adopt, adopt_all, adopt_dense};
use crate::cached::OnceBox;
use crate::library::{Failure, Handle, check, error, fetch, list, mx};
use crate::parameters::{List, Parameter, as_text, c_string, with_keywords};
use crate::sys::{MXErrorKind_Type, MXParameter, OpHandle};
use crate::wait::blocking;

#[pyclass(frozen)]
#[derive(Clone, Copy)]
pub struct Operator {
    handle: OpHandle,
    /// Whether it follows NumPy, whose arithmetic gives a scalar for a result with no axes.
    pub gives_scalars: bool,
}

/// The operator of a literal name, which is looked up once.
macro_rules! operator {
    ($name:literal) => {{
        static FOUND: $crate::cached::OnceBox<$crate::invoke::Operator> = $crate::cached::OnceBox::new();
        *FOUND.get_or_try_init(|| $crate::invoke::Operator::find($name).map(Box::new))?
    }};
}

pub(crate) use operator;

impl Operator {
    pub fn find(name: &CStr) -> Result<Self, Failure> {
        // SAFETY: the name is a C string.
        let handle = fetch(|out| unsafe { (mx().NNGetOpHandle)(name.as_ptr(), out) })?;
        Ok(Self { handle, gives_scalars: name.to_bytes().starts_with(b"_numpy_") })
    }

    /// As [`Self::find`], through a dictionary, which has the string's hash already.
    pub fn named(name: &Bound<PyString>) -> PyResult<Self> {
        static FOUND: OnceBox<Py<PyDict>> = OnceBox::new();
        let found = FOUND.get_or_init(|| Box::new(PyDict::new(name.py()).unbind())).bind(name.py());
        if let Some(operator) = found.get_item(name)? {
            return Ok(*operator.cast_exact::<Self>()?.get());
        }
        let operator = Self::find(c_string(name)?)?;
        found.set_item(name, operator).map(|()| operator)
    }

    /// Makes a call that is sure to be brief, without releasing the GIL, and returns its result's handle. Returns
    /// `None`, with nothing done, for any other call, such as one whose `out` is not a single array.
    ///
    /// # Safety
    ///
    /// The pointers in `parameters` must be valid.
    #[inline(always)]
    pub unsafe fn try_briefly(
        self,
        inputs: &[Handle],
        parameters: &[MXParameter],
        out: Option<&Object>,
    ) -> Result<Option<Handle>, Failure> {
        let out = match out.map(|out| out.cast::<Array>().map(|out| out.get().handle())) {
            None => 0,
            Some(Ok(handle @ 1..)) => handle,
            Some(_) => return Ok(None),
        };
        let (invoke, mut result) = (mx().MXImperativeInvokeIfBrief, 0);
        let (input_count, count) = (inputs.len() as c_int, parameters.len() as c_int);
        // SAFETY: each list is at least as long as its count.
        check(unsafe {
            invoke(self.handle, input_count, inputs.as_ptr(), out, count, parameters.as_ptr(), &mut result)
        })?;
        Ok((result != 0).then_some(result))
    }

    /// Returns `out` if that is given. Otherwise it returns the new array, or a list if there are several.
    pub fn run<'py>(
        self,
        py: Python<'py>,
        inputs: &[Object<'py>],
        parameters: &[Parameter<'_, 'py>],
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (mut typed, mut input_handles) = (List::new(), List::new());
        for (key, value) in parameters {
            typed.push(value.to_c(key)?);
        }
        add_handles(inputs, "input", &mut input_handles)?;
        // SAFETY: `typed` points into `parameters`.
        unsafe {
            match self.try_briefly(&input_handles, &typed, out.as_ref())? {
                Some(result) => out.map_or_else(|| adopt_dense(py, result).map(Bound::into_any), Ok),
                None => self.run_without_gil(py, &input_handles, &typed, out),
            }
        }
    }

    /// An operator may wait for work that needs the GIL, and a large one lets other threads run.
    ///
    /// # Safety
    ///
    /// The pointers in `parameters` must be valid, even while other Python threads run.
    unsafe fn run_without_gil<'py>(
        self,
        py: Python<'py>,
        inputs: &[Handle],
        parameters: &[MXParameter],
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        // These references keep the outputs alive if another thread empties the caller's list during the call.
        let given: List<_> = match &out {
            Some(out) if out.is_instance_of::<PyList>() || out.is_instance_of::<PyTuple>() => {
                out.try_iter()?.collect::<PyResult<_>>()?
            }
            _ => out.iter().cloned().collect(),
        };
        let (mut outputs, is_given) = (List::new(), out.is_some());
        add_handles(&given, "output", &mut outputs)?;
        let (input_count, mut count) = (c_int::try_from(inputs.len())?, c_int::try_from(outputs.len())?);
        // An address, unlike a pointer, may be used while the GIL is released.
        let (parameter_count, parameters) = (parameters.len() as c_int, parameters.as_ptr().expose_provenance());
        let status = blocking(py, || {
            let mut results = if is_given { outputs.as_mut_ptr() } else { ptr::null_mut() };
            // SAFETY: each list is at least as long as its count. New handles come in a list that is valid until this
            // thread's next call, and are copied before that.
            unsafe {
                let status = (mx().MXImperativeInvokeTyped)(
                    self.handle,
                    input_count,
                    inputs.as_ptr(),
                    &mut count,
                    &mut results,
                    parameter_count,
                    ptr::with_exposed_provenance(parameters),
                    ptr::null_mut(),
                );
                if status == 0 && !is_given {
                    outputs.extend_from_slice(list(results, count as usize));
                }
                status
            }
        });
        check(status)?;
        match (out, &outputs[..]) {
            (Some(out), _) => Ok(out),
            (None, &[handle]) => Ok(adopt(py, handle)?.into_any()),
            (None, handles) => Ok(adopt_all(py, handles)?.into_any()),
        }
    }
}

fn add_handles(arrays: &[Object], role: &str, handles: &mut List<Handle>) -> PyResult<()> {
    for (position, array) in arrays.iter().enumerate() {
        let Ok(array) = array.cast::<Array>() else {
            let found = array.get_type().fully_qualified_name()?;
            let message = format!("{role} {position} is a {found}; make it an NDArray with asarray or array");
            return Err(error(array.py(), MXErrorKind_Type, message));
        };
        handles.push(array.get().handle());
    }
    Ok(())
}

/// Runs the operator that has this name in MXNet. A parameter means what its `str` does, and is left out if None.
///
/// Returns `out` if that is given, as an array or a list of them. Otherwise it returns the new array, or a list
/// if there are several.
#[pyfunction]
#[pyo3(signature = (name, /, *inputs, out = None, **parameters))]
pub fn invoke<'py>(
    name: &Object<'py>,
    inputs: &Bound<'py, PyTuple>,
    out: Option<Object<'py>>,
    parameters: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    let (operator, inputs) = (Operator::named(&as_text(name)?)?, List::from_iter(inputs));
    with_keywords(parameters, |parameters| operator.run(name.py(), &inputs, parameters, out))
}

/// Fills the lazy values inside PyO3 that a call uses, for the reason that `import::prepare` gives.
pub fn prepare(py: Python) -> PyResult<()> {
    Py::new(py, Operator { handle: 0, gives_scalars: false }).map(drop)
}
