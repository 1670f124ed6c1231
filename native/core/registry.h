// One registration per kernel drives execution, listing, tuning and tests.
#pragma once

#include <string_view>
#include <vector>

#include "core/dtype.h"

namespace onnx_light {

class Context;
class Kernel;
class Setup;

// The newest version of ai.onnx whose operators the kernels were checked against.
inline constexpr int kLatestOpset = 29;

// The domain of operators that only passes create.
inline constexpr const char* kInternalDomain = "onnx_light";
inline constexpr const char* kBuiltIn = "portable";

// What a kernel is found and tuned by.
struct KernelId {
  std::string_view domain;  // "" for ai.onnx.
  std::string_view op_type;
  std::string_view implementation = kBuiltIn;

  bool operator==(const KernelId&) const = default;
};

struct TuningParameter {
  const char* name;
  int64_t default_value, minimum, maximum;
};

inline constexpr const char* kMinimumElements = "parallel.minimum_elements";
// Starting and joining a parallel region costs about what copying this many floats does.
inline constexpr int64_t kDefaultMinimumElements = 65536;

class KernelDef {
 public:
  static constexpr int kMaxParameters = 12;
  static constexpr int kKeyedByOutput = -1;

  // For opsets first..last of the operator's domain. Ranges of one operator must not overlap, and
  // must declare the same tuning parameters.
  KernelDef(const char* op_type, int first_opset, int last_opset = kLatestOpset);
  KernelDef& domain(const char* name);
  // For a fused form of an operator: it takes that one's tuning values, and counts as its use.
  KernelDef& tuned_as(const char* op_type, const char* domain = "");

  // One element type keys a kernel: it is checked against types(), and selects the tuning values.
  // It is that of input 0 (of its tensors, for a sequence), unless one of these two says otherwise.
  KernelDef& keyed_by_input(int index);
  KernelDef& keyed_by_output();
  KernelDef& types(TypeSet types);
  // Also accepts `narrow` key types, which the kernel never sees: inputs of the key type are cast
  // to `wide`, and outputs of `wide` are cast back unless the operator defines them to be `wide`.
  KernelDef& widen(TypeSet narrow, DType wide);

  KernelDef& parallel(int64_t minimum_elements = kDefaultMinimumElements);
  KernelDef& tunable(const TuningParameter& parameter);
  KernelDef& default_for(TypeSet types, const char* parameter, int64_t value);
  // Raise it when stored tuning values no longer mean what they did.
  KernelDef& schema_version(int version);
  // Two runs may differ, so it is never folded into a constant.
  KernelDef& random();

  // End with one of these: a function, or a class derived from Kernel.
  KernelDef& run(void (*function)(Context&));
  template <class Class>
  KernelDef& create() {
    factory = [](Setup& setup) -> Kernel* { return new Class(setup); };
    return *this;
  }

  int parameter_index(std::string_view name) const;  // -1 if there is none.

  const KernelId& tuning_id() const { return tuned_like.op_type.empty() ? id : tuned_like; }

  KernelId id, tuned_like;
  const char* source = "";  // The file that registers it.
  int first_opset, last_opset;
  int key_input = 0;
  TypeSet accepted;
  DType widened[kDTypeCount] = {};
  int version = 1;
  int parameter_count = 0;
  int minimum_elements_index = -1;
  TuningParameter parameters[kMaxParameters] = {};
  int64_t defaults[kDTypeCount][kMaxParameters] = {};
  bool is_random = false;
  void (*function)(Context&) = nullptr;
  Kernel* (*factory)(Setup&) = nullptr;
};

bool register_kernel(const KernelDef& definition, const char* source);
const std::vector<const KernelDef*>& registered_kernels();
const KernelDef* find_kernel(const KernelId& id, int opset);  // Null if there is none.

#define OL_JOIN_TOKENS(a, b) a##b
#define OL_UNIQUE_NAME(prefix, number) OL_JOIN_TOKENS(prefix, number)

// OL_REGISTER(KernelDef("Abs", 6).types(kNumbers).parallel().run(abs));
#define OL_REGISTER(...)                                                        \
  [[maybe_unused]] static const bool OL_UNIQUE_NAME(registered_, __COUNTER__) = \
      ::onnx_light::register_kernel(__VA_ARGS__, __FILE__)

}  // namespace onnx_light
