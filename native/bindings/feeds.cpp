#include "bindings/feeds.h"

#include "core/convert.h"
#include "core/error.h"

namespace onnx_light {
namespace {

bool fits(const Shape& shape, const Shape& declared) {
  if (shape.size() != declared.size()) return false;
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (declared[i] >= 0 && declared[i] != shape[i]) return false;
  }
  return true;
}

// Python's own numbers have no width, so they take the declared one.
Tensor read_plain(py::handle object, DType type) {
  const Tensor given = copy_from_python(object);
  if (type == DType::Undefined || type == given.dtype()) return given;
  const bool keeps_kind = given.dtype() == DType::Double
                              ? (kFloats | kTinyFloats).contains(type)
                              : given.dtype() == DType::Int64 && type != DType::String;
  OL_CHECK(keeps_kind || given.size() == 0, "expected ", type, ", not ", given.dtype());
  Tensor result(type, given.shape());
  convert(given.dtype(), given.raw(), type, result.raw(), given.size());
  if (given.dtype() == DType::Int64 && !(kFloats | kTinyFloats).contains(type)) {
    const Shape wanted = given.to_ints(), held = result.to_ints();
    for (int64_t i = 0; i < wanted.size(); ++i) {
      OL_CHECK(held[i] == wanted[i] && (wanted[i] >= 0 || type != DType::UInt64), wanted[i],
               " does not fit in ", type);
    }
  }
  return result;
}

Tensor read_array(const StaticType& declared, py::handle object, std::vector<py::object>& owners) {
  OL_CHECK(!object.is_none(), "expected an array, not None");
  PyObject* raw = object.ptr();
  const bool is_plain =
      PyList_Check(raw) || PyTuple_Check(raw) || PyFloat_CheckExact(raw) || PyLong_CheckExact(raw);
  Tensor tensor =
      is_plain ? read_plain(object, declared.element_type) : tensor_from_python(object, owners);
  OL_CHECK(declared.element_type == DType::Undefined || declared.element_type == tensor.dtype(),
           "expected ", declared.element_type, ", not ", tensor.dtype());
  OL_CHECK(!declared.has_shape || fits(tensor.shape(), declared.shape), "expected shape ",
           declared.shape, declared.shape.contains(-1) ? " (-1 is any size)" : "", ", not ",
           tensor.shape());
  return tensor;
}

Value read_value(const InputDeclaration& input, std::string_view containers, py::handle object,
                 std::vector<py::object>& owners) {
  if (containers.empty()) return read_array(input.type, object, owners);
  const bool is_list = PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
  if (containers[0] == 'o' || containers[0] == '?') {
    if (object.is_none()) return Value();
    const bool looks_like_sequence = containers[0] == '?' && is_list;
    return read_value(input, looks_like_sequence ? "s" : containers.substr(1), object, owners);
  }
  if (containers[0] == 'm') {
    OL_CHECK(PyDict_Check(object.ptr()), "expected a dict, not ", Py_TYPE(object.ptr())->tp_name);
    return Value::map(read_plain(py::list(object.attr("keys")()), input.key_type),
                      read_plain(py::list(object.attr("values")()), input.type.element_type));
  }
  OL_CHECK(is_list, "expected a list, not ", Py_TYPE(object.ptr())->tp_name);
  Value sequence = Value::sequence(input.type.element_type);
  for (py::handle item : object) {
    sequence.items().push_back(read_value(input, containers.substr(1), item, owners));
  }
  return sequence;
}

[[noreturn]] void reject_names(const std::vector<InputDeclaration>& declarations,
                               const py::dict& feeds) {
  py::list names;
  for (const InputDeclaration& input : declarations) names.append(input.name);
  const std::string known = py::repr(names);
  for (const auto& [name, value] : feeds) {
    OL_CHECK(names.contains(name), "the model has no input ", std::string(py::repr(name)),
             "; it takes ", known);
  }
  for (py::handle name : names) {
    OL_CHECK(feeds.contains(name), "input ", std::string(py::repr(name)),
             " is missing; the model takes ", known);
  }
  fail("the model declares an input twice: ", known);
}

}  // namespace

std::vector<Value> read_feeds(const std::vector<InputDeclaration>& declarations,
                              const py::dict& feeds, std::vector<py::object>& owners) {
  std::vector<Value> values;
  values.reserve(declarations.size());
  size_t found = 0;
  for (const InputDeclaration& input : declarations) {
    const auto object =
        py::reinterpret_borrow<py::object>(PyDict_GetItem(feeds.ptr(), input.name.ptr()));
    if (!object && !input.containers.starts_with('o')) reject_names(declarations, feeds);
    found += bool(object);
    try {
      values.push_back(object ? read_value(input, input.containers, object, owners) : Value());
    } catch (Error& error) {
      error.prepend(join({"input '", std::string(input.name), "'"}));
      throw;
    }
  }
  if (found != feeds.size()) reject_names(declarations, feeds);
  return values;
}

}  // namespace onnx_light
