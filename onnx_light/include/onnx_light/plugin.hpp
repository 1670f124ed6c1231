// Writing a kernel plug-in in C++20. `onnx-light plugin new OP DIR` writes a whole example.
//
//   struct Mine {
//     static bool accepts(const ol::Node& node);  // Optional: false declines the node.
//     explicit Mine(const ol::Node& node);        // Optional: read attributes, pack weights.
//     void run(ol::Run& run) const;               // Throw to report a bad input.
//   };
//   OL_KERNEL(Mine, .op_type = "Relu", .implementation = "mine", .types = {ol::Float});
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "plugin.h"

namespace ol {

// Numbered as in onnx.TensorProto.
enum Type : int32_t {
  Unknown,
  Float,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Double,
  UInt32,
  UInt64,
  BFloat16 = 16,
};
struct Half {
  uint16_t bits;
};
struct BrainHalf {
  uint16_t bits;
};

// By the number of their Type.
using Elements =
    std::tuple<void*, float, uint8_t, int8_t, uint16_t, int16_t, int32_t, int64_t, char*, bool,
               Half, double, uint32_t, uint64_t, char**, void**, BrainHalf>;
template <int Number>
using Element = std::tuple_element_t<Number, Elements>;

template <class T, int Number = Float>
consteval Type type_of() {
  if constexpr (std::is_same_v<T, Element<Number>>) {
    return static_cast<Type>(Number);
  } else {
    return type_of<T, Number + 1>();
  }
}

using Shape = std::vector<int64_t>;
using ShapeView = std::span<const int64_t>;

inline void check(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline int64_t product(ShapeView sizes) {
  int64_t result = 1;
  for (int64_t size : sizes) result *= size;
  return result;
}

// The shape that two shapes give under numpy's broadcasting.
inline Shape broadcast(ShapeView a, ShapeView b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    check(size == b[i] || size == 1 || b[i] == 1, "the shapes do not broadcast");
    if (size == 1) size = b[i];
  }
  return result;
}

// Which element of a tensor of `shape` is element `index` of its broadcast to `whole`.
inline int64_t source_index(int64_t index, ShapeView whole, ShapeView shape) {
  int64_t result = 0, stride = 1;
  for (size_t i = 1; i <= shape.size(); ++i) {
    const int64_t size = shape[shape.size() - i], extent = whole[whole.size() - i];
    if (size > 1) result += index % extent * stride;
    index /= extent, stride *= size;
  }
  return result;
}

class Tensor {
 public:
  Tensor(const OlTensor& tensor = {0, -1, nullptr, nullptr}) : tensor_(tensor) {}

  Type type() const { return static_cast<Type>(tensor_.type); }
  bool has_data() const { return tensor_.data; }  // At set-up: whether it is a constant.
  int64_t rank() const { return tensor_.rank; }   // Before a run, -1 if it is not known.
  ShapeView shape() const {
    return {tensor_.shape, static_cast<size_t>(std::max(tensor_.rank, 0))};
  }
  int64_t size() const { return product(shape()); }
  // A negative axis counts from the end. Before a run, -1 if the size is not known.
  int64_t dim(int64_t index) const { return rank() < 0 ? -1 : tensor_.shape[axis(index)]; }
  int64_t axis(int64_t index) const {
    check(index >= -rank() && index < rank(), "an axis is out of range");
    return index < 0 ? index + rank() : index;
  }

  template <class T>
  const T* data() const {
    check(type() == type_of<T>(), "a tensor is read as another type than it has");
    return static_cast<const T*>(tensor_.data);
  }

 private:
  OlTensor tensor_;
};

// What `Node` and `Run` share. An input that is omitted has no data and the type Unknown.
template <class Raw>
class Operands {
 public:
  explicit Operands(Raw& raw) : raw_(raw) {}
  int input_count() const { return raw_.input_count; }
  int output_count() const { return raw_.output_count; }
  Tensor input(int index) const { return index < input_count() ? raw_.inputs[index] : Tensor(); }
  // By its position in OL_KERNEL's `.parameters`.
  int64_t parameter(int index) const { return raw_.parameters[index]; }

 protected:
  Raw& raw_;
};

class Node : public Operands<const OlNode> {
 public:
  using Operands::Operands;
  int opset() const { return raw_.opset; }

  bool has(std::string_view name) const { return find(name).name; }
  int64_t get_int(std::string_view name, int64_t fallback) const {
    return get_ints(name).empty() ? fallback : get_ints(name)[0];
  }
  float get_float(std::string_view name, float fallback) const {
    return get_floats(name).empty() ? fallback : get_floats(name)[0];
  }
  std::string get_string(std::string_view name, const char* fallback) const {
    return get_strings(name).empty() ? fallback : get_strings(name)[0];
  }
  Tensor get_tensor(std::string_view name) const { return find(name).tensor; }
  // A missing list is empty.
  Shape get_ints(std::string_view name) const { return list<int64_t>(name, &OlAttribute::ints); }
  std::vector<float> get_floats(std::string_view name) const {
    return list<float>(name, &OlAttribute::floats);
  }
  std::vector<std::string> get_strings(std::string_view name) const {
    return list<std::string>(name, &OlAttribute::strings);
  }

 private:
  OlAttribute find(std::string_view name) const {
    for (const OlAttribute& each : std::span(raw_.attributes, raw_.attribute_count)) {
      if (each.name == name) return each;
    }
    return {};
  }
  template <class Item, class Field>
  std::vector<Item> list(std::string_view name, Field field) const {
    const OlAttribute found = find(name);
    return {found.*field, found.*field + (found.*field ? found.count : 0)};
  }
};

class Run : public Operands<OlRun> {
 public:
  using Operands::Operands;
  int threads() const { return raw_.threads; }

  // Uninitialised: write every element.
  template <class T>
  T* output(int index, ShapeView shape) {
    void* data = raw_.output(&raw_, index, type_of<T>(), shape.size(), shape.data());
    check(data, "an output cannot be made");
    return static_cast<T*>(data);
  }
  template <class T>
  T* output(int index, std::initializer_list<int64_t> shape) {
    return output<T>(index, ShapeView(shape.begin(), shape.size()));
  }

  // Calls body(begin, end) on pieces of [0, count), each of `grain` items, on the farm's threads.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, Body body) {
    grain = std::max<int64_t>(grain, 1);
    if (count <= grain || threads() == 1) return count > 0 ? void(body(int64_t{0}, count)) : void();
    std::atomic_flag failed;
    std::exception_ptr error;
    auto piece = [&](int64_t task) {
      try {
        body(task * grain, std::min(count, (task + 1) * grain));
      } catch (...) {
        if (!failed.test_and_set()) error = std::current_exception();
      }
    };
    const auto call = [](void* function, int64_t task, int32_t) {
      (*static_cast<decltype(piece)*>(function))(task);
    };
    raw_.parallel(&raw_, (count - 1) / grain + 1, call, &piece);
    if (error) std::rethrow_exception(error);
  }
};

// The arguments of OL_KERNEL, which must come in this order.
struct Declaration {
  const char* domain = "";
  const char* op_type = "";
  const char* implementation = "mine";
  int first_opset = 1, last_opset = INT32_MAX;
  std::vector<Type> types = {Float};
  std::vector<OlParameter> parameters = {};  // {name, default, minimum, maximum}
};

namespace detail {

inline std::vector<OlKernel>& kernels() {
  static std::vector<OlKernel> all;
  return all;
}

template <class Action>
const char* message_of(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    static thread_local std::string message;
    return (message = error.what()).c_str();
  } catch (...) {
    return "it threw something that is not a std::exception";
  }
}

template <class Kernel>
bool add(const Declaration& declared) {
  OlKernel kernel = {};
  kernel.domain = declared.domain, kernel.op_type = declared.op_type;
  kernel.implementation = declared.implementation;
  kernel.first_opset = declared.first_opset, kernel.last_opset = declared.last_opset;
  for (Type type : declared.types) kernel.types |= uint64_t{1} << type;
  kernel.parameter_count = declared.parameters.size();
  kernel.parameters = (new std::vector(declared.parameters))->data();  // Kept until the end.
  kernel.accepts = [](const OlNode* raw) -> int32_t {
    bool accepted = true;
    // A node that makes it throw is declined.
    if constexpr (requires { Kernel::accepts(Node(*raw)); }) {
      if (message_of([&] { accepted = Kernel::accepts(Node(*raw)); })) return false;
    }
    return accepted;
  };
  kernel.create = [](const OlNode* raw, void** state) {
    return message_of([&] {
      if constexpr (std::is_constructible_v<Kernel, const Node&>) {
        *state = new Kernel(Node(*raw));
      } else {
        *state = new Kernel();
      }
    });
  };
  kernel.run = [](const void* state, OlRun* raw) {
    Run run(*raw);
    return message_of([&] { static_cast<const Kernel*>(state)->run(run); });
  };
  kernel.destroy = [](void* state) { delete static_cast<Kernel*>(state); };
  kernels().push_back(kernel);
  return true;
}

}  // namespace detail
}  // namespace ol

extern "C" [[gnu::used, gnu::weak]] const OlPlugin* onnx_light_plugin() {
  static const OlPlugin plugin = {OL_PLUGIN_ABI, static_cast<int32_t>(ol::detail::kernels().size()),
                                  ol::detail::kernels().data()};
  return &plugin;
}

#define OL_KERNEL_NAME(number) OL_KERNEL_JOIN(ol_kernel_, number)
#define OL_KERNEL_JOIN(a, b) a##b
#define OL_KERNEL(Class, ...)                                      \
  [[maybe_unused]] static const bool OL_KERNEL_NAME(__COUNTER__) = \
      ::ol::detail::add<Class>({__VA_ARGS__})
