//! Python's operators on arrays, as calls of the library's operators.

#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3's own code for operator slots trips this lint inside a macro")]

use pyo3::basic::CompareOp;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt, PyList, PyNone, PyRange, PyTuple};

use crate::Object;
use crate::array::Array;
use crate::cached::name;
use crate::invoke::{Operator, operator};
use crate::operands::{apply_to, compute_on};

/// Defines the plain, reflected and in-place methods of each binary operator. A row ends with the library's operator.
macro_rules! binary_operators {
    ($($plain:ident $reflected:ident $in_place:ident $(($modulus:ident))?: $name:literal;)*) => {$(
        // A modulus other than None fails to convert, and PyO3 then returns `NotImplemented`.
        #[pymethods]
        impl Array {
            fn $plain<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<Object<'py>> {
                operate(operator!($name), $name == c"_numpy_multiply", this, &other, [this, &other.0])
            }

            fn $reflected<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<Object<'py>> {
                operate(operator!($name), $name == c"_numpy_multiply", this, &other, [&other.0, this])
            }

            fn $in_place<'py>(
                this: &Bound<'py, Self>, other: Operand<'py> $(, $modulus: Bound<'py, PyNone>)?
            ) -> PyResult<()> {
                apply_to(this.py(), operator!($name), &[this, &other.0], Some(this.as_any().clone())).map(drop)
            }
        }
    )*};
}

/// Runs a plain or reflected operator. As with NumPy's integers, Python is left to repeat the list in `[0] * count`.
fn operate<'py>(
    operator: Operator,
    is_product: bool,
    this: &Bound<'py, Array>,
    Operand(other): &Operand<'py>,
    operands: [&Object<'py>; 2],
) -> PyResult<Object<'py>> {
    let py = this.py();
    let is_sequence = || other.is_instance_of::<PyList>() || other.is_instance_of::<PyTuple>();
    if is_product && is_sequence() && this.get().stands_for_scalar() && this.get().has_integers()? {
        return Ok(py.NotImplemented().into_bound(py));
    }
    apply_to(py, operator, &operands, None)
}

fn matmul<'py>(factors: [&Object<'py>; 2], out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    compute_on(factors[0].py(), operator!(c"_numpy_matmul"), factors.into_iter().cloned().collect(), &[], out)
}

binary_operators! {
    __add__ __radd__ __iadd__: c"_numpy_add";
    __sub__ __rsub__ __isub__: c"_numpy_subtract";
    __mul__ __rmul__ __imul__: c"_numpy_multiply";
    __truediv__ __rtruediv__ __itruediv__: c"_numpy_divide";
    __floordiv__ __rfloordiv__ __ifloordiv__: c"_numpy_floor_divide";
    __mod__ __rmod__ __imod__: c"_numpy_modulo";
    __pow__ __rpow__ __ipow__ (_modulus): c"_numpy_power";
    __and__ __rand__ __iand__: c"_numpy_bitwise_and";
    __or__ __ror__ __ior__: c"_numpy_bitwise_or";
    __xor__ __rxor__ __ixor__: c"_numpy_bitwise_xor";
    __lshift__ __rlshift__ __ilshift__: c"_numpy_left_shift";
    __rshift__ __rrshift__ __irshift__: c"_numpy_right_shift";
}

#[pymethods]
impl Array {
    fn __richcmp__<'py>(this: &Bound<'py, Self>, other: Operand<'py>, relation: CompareOp) -> PyResult<Object<'py>> {
        let operator = match relation {
            CompareOp::Eq => operator!(c"_numpy_equal"),
            CompareOp::Ne => operator!(c"_numpy_not_equal"),
            CompareOp::Gt => operator!(c"_numpy_greater"),
            CompareOp::Ge => operator!(c"_numpy_greater_equal"),
            CompareOp::Lt => operator!(c"_numpy_lesser"),
            CompareOp::Le => operator!(c"_numpy_lesser_equal"),
        };
        apply_to(this.py(), operator, &[this, &other.0], None)
    }

    fn __matmul__<'py>(this: &Bound<'py, Self>, other: Operand<'py>) -> PyResult<Object<'py>> {
        matmul([this, &other.0], None)
    }

    fn __rmatmul__<'py>(this: &Bound<'py, Self>, other: Operand<'py>) -> PyResult<Object<'py>> {
        matmul([&other.0, this], None)
    }

    fn __imatmul__<'py>(this: &Bound<'py, Self>, other: Operand<'py>) -> PyResult<()> {
        matmul([this, &other.0], Some(this.as_any().clone())).map(drop)
    }

    fn __neg__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        apply_to(this.py(), operator!(c"_numpy_negative"), &[this], None)
    }

    fn __abs__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        apply_to(this.py(), operator!(c"_numpy_abs"), &[this], None)
    }

    fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        apply_to(this.py(), operator!(c"_numpy_invert"), &[this], None)
    }
}

/// The other operand of a Python operator: a number, a list, or any library's array. For any other object, PyO3 returns
/// `NotImplemented`.
struct Operand<'py>(Object<'py>);

impl<'py> FromPyObject<'_, 'py> for Operand<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = value.py();
        let is_operand = value.is_instance_of::<Array>()
            || value.is_instance_of::<PyFloat>()
            || value.is_instance_of::<PyInt>()
            || value.is_instance_of::<PyComplex>()
            || value.is_instance_of::<PyList>()
            || value.is_instance_of::<PyTuple>()
            || value.is_instance_of::<PyRange>()
            || value.hasattr(name!(py, "__dlpack__"))?
            || value.hasattr(name!(py, "__array__"))?
            || value.hasattr(name!(py, "__array_interface__"))?
            || value.hasattr(name!(py, "__cuda_array_interface__"))?;
        if is_operand { Ok(Self(value.to_owned())) } else { Err(PyTypeError::new_err("this is no array or number")) }
    }
}
