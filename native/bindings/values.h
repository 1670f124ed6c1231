// Values to and from Python: arrays, lists, dicts and None.
#pragma once

#include <pybind11/numpy.h>

#include "core/value.h"

namespace onnx_light {

namespace py = pybind11;

// The dtype of each element type, by its number; None where numpy has none.
void set_numpy_types(const py::list& dtypes);

// Undefined if no element type is held that way.
DType element_type_of(const py::dtype& dtype);

// Borrows an array's memory when it can, and adds what must stay alive to `owners`.
Tensor tensor_from_python(py::handle object, std::vector<py::object>& owners);
Tensor copy_from_python(py::handle object);
std::string string_from_python(py::handle object);

// An array shares the tensor's buffer, and gives it back to the pool when it is collected.
py::object to_python(const Value& value);
py::list to_python(const std::vector<Value>& values);

}  // namespace onnx_light
