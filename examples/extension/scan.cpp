// A Python extension that takes an mxbridge.NDArray and queues its own work on it.
//
// The call returns at once. The engine runs the loop after earlier writes to the input, and before whatever
// reads the result, whether that is an operator, NumPy or a KVStore.
#include <pybind11/pybind11.h>

#include <cmath>
#include <mxbridge/mxbridge.hpp>
#include <stdexcept>
#include <string>

namespace mx = mxbridge;
namespace py = pybind11;

namespace {

// The handle stays the Python object's.
mx::ArrayRef from_python(py::handle array) {
  if (!py::isinstance(array, py::module_::import("mxbridge").attr("NDArray"))) {
    throw py::type_error("expected an mxbridge.NDArray; mxbridge.asarray makes one");
  }
  return mx::ArrayRef(reinterpret_cast<NDArrayHandle>(array.attr("handle").attr("value").cast<uintptr_t>()));
}

// The Python object gets a handle of its own.
py::object to_python(mx::ArrayRef array) {
  py::object from_handle = py::module_::import("mxbridge").attr("NDArray").attr("from_handle");
  return from_handle(reinterpret_cast<uintptr_t>(array.get()));
}

mx::Array running_total(mx::ArrayRef input) {
  if (input.context().dev_type == MXDeviceType_Gpu || input.storage_type() != MXStorageType_Dense) {
    throw std::invalid_argument("the array must be dense, and on the host");
  }
  // This throws unless the array is contiguous float32. The address is not read until it is our turn.
  const float *values = input.data<const float>();
  mx::Array output = mx::Array::empty(input.shape());

  // The engine keeps the arrays' memory alive until the lambda is done, even if Python drops them. The lambda
  // runs without the GIL, so it captures no Python object.
  auto scan = [values, totals = output.data<float>(), size = input.size()] {
    float total = 0;
    for (size_t i = 0; i < size; i++) {
      if (std::isnan(values[i])) throw std::domain_error("element " + std::to_string(i) + " is NaN");
      totals[i] = total += values[i];
    }
  };
  mx::push(mx::cpu(), /*reads=*/input, /*writes=*/output, scan, {"running_total"});
  return output;
}

}  // namespace

PYBIND11_MODULE(scan, module) {
  module.def(
      "running_total", [](py::handle array) { return to_python(running_total(from_python(array))); }, py::arg("array"),
      "The sum of the elements up to each one, in row-major order.");
}
