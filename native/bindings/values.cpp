#include "bindings/values.h"

#include "core/buffer.h"
#include "core/error.h"

namespace onnx_light {
namespace {

PyObject* numpy_types[kDTypeCount];  // Held for the life of the process.

py::handle numpy_type(DType type) {
  PyObject* dtype = numpy_types[static_cast<int>(type)];
  if (!dtype) unsupported("the installed ml_dtypes has no type for ", type);
  return dtype;
}

Tensor strings_from_python(const py::array& array, const Shape& shape) {
  Tensor tensor(DType::String, shape);
  std::string* out = tensor.data<std::string>();
  for (py::handle item : array.attr("ravel")().attr("tolist")()) *out++ = string_from_python(item);
  return tensor;
}

py::object strings_to_python(const Tensor& tensor) {
  py::array array(py::dtype("O"),
                  std::vector<py::ssize_t>(tensor.shape().begin(), tensor.shape().end()));
  auto** items = static_cast<PyObject**>(array.mutable_data());
  const std::string* strings = tensor.data<std::string>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    PyObject* text = PyUnicode_DecodeUTF8(strings[i].data(), strings[i].size(), "surrogateescape");
    if (!text) throw py::error_already_set();
    Py_XSETREF(items[i], text);
  }
  return array;
}

py::object tensor_to_python(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return strings_to_python(tensor);
  static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));
  auto& api = py::detail::npy_api::get();
  auto array = py::reinterpret_steal<py::object>(api.PyArray_NewFromDescr_(
      api.PyArray_Type_, numpy_type(tensor.dtype()).inc_ref().ptr(), tensor.rank(),
      reinterpret_cast<const Py_intptr_t*>(tensor.shape().data()), nullptr,
      const_cast<char*>(tensor.raw()), py::detail::npy_api::NPY_ARRAY_WRITEABLE_, nullptr));
  if (!array) throw py::error_already_set();
  PyObject* owner = PyCapsule_New(tensor.buffer(), nullptr, [](PyObject* capsule) {
    release(static_cast<Buffer*>(PyCapsule_GetPointer(capsule, nullptr)));
  });
  if (!owner) throw py::error_already_set();
  retain(tensor.buffer());
  api.PyArray_SetBaseObject_(array.ptr(), owner);
  return array;
}

py::list elements_to_python(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float) return tensor_to_python(tensor.clone()).attr("tolist")();
  py::list list(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    PyList_SET_ITEM(list.ptr(), i, py::float_(tensor.raw<float>()[i]).release().ptr());
  }
  return list;
}

py::object map_to_python(const Value& map, const py::list& keys) {
  const py::list values = elements_to_python(map.map_values());
  py::dict dict;
  for (size_t i = 0; i < values.size(); ++i) {
    if (PyDict_SetItem(dict.ptr(), PyList_GET_ITEM(keys.ptr(), i),
                       PyList_GET_ITEM(values.ptr(), i))) {
      throw py::error_already_set();
    }
  }
  return dict;
}

}  // namespace

void set_numpy_types(const py::list& dtypes) {
  for (size_t i = 0; i < dtypes.size() && i < kDTypeCount; ++i) {
    py::object dtype = dtypes[i];
    numpy_types[i] = dtype.is_none() ? nullptr : dtype.release().ptr();
  }
}

DType element_type_of(const py::dtype& dtype) {
  for (int i = 1; i < kDTypeCount; ++i) {
    if (numpy_types[i] == dtype.ptr()) return DType(i);
  }
  if (std::string_view("OUST").find(dtype.kind()) != std::string_view::npos) return DType::String;
  const py::object native = dtype.attr("newbyteorder")("=");
  for (int i = 1; i < kDTypeCount; ++i) {
    if (numpy_types[i] && native.equal(py::handle(numpy_types[i]))) return DType(i);
  }
  return DType::Undefined;
}

std::string string_from_python(py::handle object) {
  if (PyBytes_Check(object.ptr())) return py::reinterpret_borrow<py::bytes>(object);
  OL_CHECK(PyUnicode_Check(object.ptr()), "expected strings, not ", Py_TYPE(object.ptr())->tp_name);
  if (PyUnicode_IS_ASCII(object.ptr())) {
    return std::string(static_cast<const char*>(PyUnicode_DATA(object.ptr())),
                       PyUnicode_GET_LENGTH(object.ptr()));
  }
  PyObject* encoded = PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape");
  if (!encoded) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(encoded);
}

Tensor tensor_from_python(py::handle object, std::vector<py::object>& owners) {
  py::array array = py::isinstance<py::array>(object) ? py::reinterpret_borrow<py::array>(object)
                                                      : py::array::ensure(object);
  OL_CHECK(array, "expected an array, not ", Py_TYPE(object.ptr())->tp_name);
  const DType type = element_type_of(array.dtype());
  OL_CHECK(type != DType::Undefined, "ONNX has no element type for ",
           std::string(py::str(array.dtype())));
  const Shape shape = Shape::from(reinterpret_cast<const int64_t*>(array.shape()), array.ndim());
  if (type == DType::String) return strings_from_python(array, shape);

  using Api = py::detail::npy_api;
  constexpr int kUsable = int{Api::NPY_ARRAY_C_CONTIGUOUS_} | Api::NPY_ARRAY_ALIGNED_;
  if ((array.flags() & kUsable) != kUsable || array.dtype().byteorder() == '>') {
    array = array.attr("astype")(numpy_type(type), "C");
  }
  owners.push_back(array);
  return Tensor::borrow(type, shape, array.data());
}

Tensor copy_from_python(py::handle object) {
  std::vector<py::object> owners;
  return tensor_from_python(object, owners).clone();
}

py::object to_python(const Value& value) {
  if (value.is_tensor()) return tensor_to_python(value.tensor());
  if (value.is_sequence()) return to_python(value.items());
  if (value.is_none()) return py::none();
  return map_to_python(value, elements_to_python(value.map_keys()));
}

py::list to_python(const std::vector<Value>& values) {
  py::list list(values.size()), keys;
  const char* keys_at = nullptr;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_map = values[i].kind() == Value::Kind::Map;
    // ZipMap's maps all have the same keys, which then become Python objects once.
    if (is_map && (values[i].map_keys().raw() != keys_at ||
                   values[i].map_keys().size() != std::ssize(keys))) {
      keys = elements_to_python(values[i].map_keys());
      keys_at = values[i].map_keys().raw();
    }
    py::object item = is_map ? map_to_python(values[i], keys) : to_python(values[i]);
    PyList_SET_ITEM(list.ptr(), i, item.release().ptr());
  }
  return list;
}

}  // namespace onnx_light
