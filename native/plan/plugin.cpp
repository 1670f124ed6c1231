#include "plan/plugin.h"

#include <dlfcn.h>

#include <cstring>
#include <exception>

// The header is installed with the Python package, so that is where it lives.
#include "../../onnx_light/include/onnx_light/plugin.h"
#include "core/error.h"

namespace onnx_light {
namespace {

// Each output lies between two such stretches of a known byte, which show a write outside it.
constexpr int64_t kGuardBytes = 64;
constexpr unsigned char kGuardByte = 0xa5;
constexpr int kMostRank = 64;

OlTensor describe(const StaticType& type) {
  return {static_cast<int32_t>(type.element_type),
          static_cast<int32_t>(type.has_shape ? type.shape.size() : -1), type.shape.data(),
          nullptr};
}

OlTensor describe(const Tensor* tensor) {
  if (!tensor || !tensor->defined()) return {0, -1, nullptr, nullptr};
  if (tensor->dtype() == DType::String) unsupported("a plug-in cannot take strings");
  // An empty tensor may have no memory, but null means that there is no tensor.
  const char* data = tensor->raw() ? tensor->raw() : "";
  return {static_cast<int32_t>(tensor->dtype()), static_cast<int32_t>(tensor->rank()),
          tensor->shape().data(), data};
}

// An OlNode, with all that it points to.
class NodeView {
 public:
  NodeView(const Node& node, std::vector<OlTensor> inputs, const int64_t* parameters)
      : inputs_(std::move(inputs)), strings_(node.attributes.size()) {
    for (const Attribute& each : node.attributes) {
      std::vector<const char*>& strings = strings_[attributes_.size()];
      for (const std::string& text : each.strings) strings.push_back(text.c_str());
      const bool has_tensor = each.tensor.defined() && each.tensor.dtype() != DType::String;
      attributes_.push_back({each.name.c_str(),
                             each.ints.size() + std::ssize(each.floats) + std::ssize(strings),
                             each.ints.empty() ? nullptr : each.ints.data(),
                             each.floats.empty() ? nullptr : each.floats.data(),
                             strings.empty() ? nullptr : strings.data(),
                             describe(has_tensor ? &each.tensor : nullptr)});
    }
    raw = {node.opset,
           static_cast<int32_t>(inputs_.size()),
           static_cast<int32_t>(node.outputs.size()),
           static_cast<int32_t>(attributes_.size()),
           inputs_.data(),
           attributes_.data(),
           parameters};
  }

  OlNode raw;

 private:
  std::vector<OlTensor> inputs_;
  std::vector<std::vector<const char*>> strings_;
  std::vector<OlAttribute> attributes_;
};

struct ParameterValues {
  ParameterValues(const OlKernel& kernel, const NodeScope* scope) {
    for (int i = 0; i < kernel.parameter_count; ++i) {
      const OlParameter& each = kernel.parameters[i];
      values[i] = scope ? scope->tuning(each.name) : each.default_value;
    }
  }
  int64_t values[KernelDef::kMaxParameters];
};

// One run of a plug-in's kernel. What the host's side raises waits here until the plug-in returns.
class Call : public OlRun {
 public:
  Call(Context& ctx, const OlTensor* given, const int64_t* values)
      : OlRun{ctx.threads(), ctx.input_count(), ctx.output_count(), given, values, make_output,
              split},
        ctx_(ctx),
        made_(ctx.output_count()) {
    std::uninitialized_default_construct_n(made_.data(), output_count);
  }
  ~Call() { std::destroy_n(made_.data(), output_count); }

  void finish(const char* name, const char* failure) {
    if (error_) std::rethrow_exception(error_);
    OL_CHECK(!failure, "the plug-in '", name, "' says: ", failure);
    for (int i = 0; i < output_count; ++i) {
      const Tensor& y = made_[i];
      OL_CHECK(y.defined() || !ctx_.has_output(i), "the plug-in '", name, "' made no output ", i);
      if (!y.defined()) continue;
      OL_CHECK(is_intact(y.raw() + y.bytes()), "the plug-in '", name,
               "' wrote past the end of output ", i, ", of shape ", y.shape());
      OL_CHECK(is_intact(y.raw() - kGuardBytes), "the plug-in '", name,
               "' wrote before the start of output ", i);
      if (ctx_.has_output(i)) ctx_.set_output(i, std::move(made_[i]));
    }
  }

 private:
  static bool is_intact(const char* guard) {
    unsigned char changed = 0;
    for (int i = 0; i < kGuardBytes; ++i) changed |= guard[i] ^ kGuardByte;
    return !changed;
  }

  void* allocate(int index, int number, int rank, const int64_t* sizes) {
    OL_CHECK(index >= 0 && index < output_count, "the node has no output ", index);
    OL_CHECK(!made_[index].defined(), "output ", index, " is made twice");
    const auto type = static_cast<DType>(number);
    OL_CHECK(number > 0 && number < kDTypeCount && type != DType::String,
             "an output cannot be of type ", number);
    OL_CHECK(rank >= 0 && rank <= kMostRank, "an output cannot be of rank ", rank);
    const Shape shape = Shape::from(sizes, rank);
    const int64_t guard = kGuardBytes / item_size(type);
    Tensor& y = made_[index];
    y = Tensor(type, {checked_add(shape.product(), 2 * guard)}).view(guard, shape);
    std::memset(y.raw() - kGuardBytes, kGuardByte, kGuardBytes);
    std::memset(y.raw() + y.bytes(), kGuardByte, kGuardBytes);
    return y.raw();
  }

  static void* make_output(OlRun* run, int32_t index, int32_t type, int32_t rank,
                           const int64_t* shape) noexcept {
    Call& call = *static_cast<Call*>(run);
    try {
      return call.allocate(index, type, rank, shape);
    } catch (...) {
      call.error_ = std::current_exception();
      return nullptr;
    }
  }

  static void split(OlRun* run, int64_t tasks, void (*body)(void*, int64_t, int32_t),
                    void* argument) noexcept {
    static_cast<Call*>(run)->ctx_.parallel_tasks(
        tasks, [&](int64_t task, int worker) { body(argument, task, worker); });
  }

  Context& ctx_;
  Scratch<Tensor> made_;
  std::exception_ptr error_;
};

class PluginKernel : public Kernel {
 public:
  PluginKernel(const OlKernel& kernel, Setup& setup) : kernel_(kernel) {
    std::vector<OlTensor> inputs;
    for (int i = 0; i < setup.input_count(); ++i) {
      inputs.push_back(setup.constant(i) ? describe(setup.constant(i))
                                         : describe(setup.input_type(i)));
    }
    const ParameterValues parameters(kernel, &setup);
    const NodeView view(setup.node(), std::move(inputs), parameters.values);
    const char* failure = kernel.create ? kernel.create(&view.raw, &state_) : nullptr;
    OL_CHECK(!failure, "the plug-in '", kernel.implementation, "' says: ", failure);
  }
  ~PluginKernel() override {
    if (kernel_.destroy) kernel_.destroy(state_);
  }

  void run(Context& ctx) const override {
    Scratch<OlTensor> inputs(ctx.input_count());
    for (int i = 0; i < ctx.input_count(); ++i) inputs[i] = describe(ctx.optional_input(i));
    const ParameterValues parameters(kernel_, &ctx);
    Call call(ctx, inputs.data(), parameters.values);
    call.finish(kernel_.implementation, kernel_.run(state_, &call));
  }

 private:
  const OlKernel& kernel_;
  void* state_ = nullptr;
};

// Such names go into flags, keys of the tuning cache and column titles.
void require_name(const char* role, const char* name) {
  const std::string_view text = name ? name : "";
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  OL_CHECK(!text.empty() && text.find_first_not_of(kAllowed) == text.npos, "it has ", role, " '",
           text, "'; use letters, digits, dots, hyphens and underscores");
}

KernelDef definition_of(const OlKernel& kernel) {
  require_name("the operator", kernel.op_type);
  require_name("the implementation", kernel.implementation);
  OL_CHECK(kernel.implementation != std::string_view(kBuiltIn), "'", kBuiltIn,
           "' names the built-in kernels; give the implementation another name");
  const bool is_onnx = !kernel.domain || !*kernel.domain || !std::strcmp(kernel.domain, "ai.onnx");
  if (!is_onnx) require_name("the domain", kernel.domain);
  OL_CHECK(kernel.run, "its ", kernel.op_type, " has no run function");
  KernelDef definition(kernel.op_type, kernel.first_opset, kernel.last_opset);
  definition.domain(is_onnx ? "" : kernel.domain);
  OL_CHECK(definition.id.domain != kInternalDomain, "the domain '", kInternalDomain, "' is ours");
  // --dtype then means the same for both.
  for (const KernelDef* own : registered_kernels()) {
    if (own->id == definition.id) definition.key_input = own->key_input;
  }
  definition.id.implementation = kernel.implementation;
  for (int type = 1; type < kDTypeCount; ++type) {
    if (kernel.types >> type & 1) definition.accepted = definition.accepted | DType(type);
  }
  OL_CHECK(definition.accepted.bits() && !definition.accepted.contains(DType::String), "its ",
           kernel.op_type, " must take some numeric type, and no strings");
  OL_CHECK(kernel.parameter_count >= 0 && kernel.parameter_count <= KernelDef::kMaxParameters,
           "a kernel can have at most ", KernelDef::kMaxParameters, " parameters");
  for (int i = 0; i < kernel.parameter_count; ++i) {
    const auto& [name, value, minimum, maximum] = kernel.parameters[i];
    require_name("the parameter", name);
    OL_CHECK(definition.parameter_index(name) < 0 && name != std::string_view("implementation"),
             "the name of its parameter '", name, "' is taken");
    OL_CHECK(minimum <= value && value <= maximum, "the default of ", name, " is out of its range");
    definition.tunable({name, value, minimum, maximum});
  }
  return definition;
}

class PluginImplementation : public Implementation {
 public:
  explicit PluginImplementation(const OlKernel& kernel)
      : kernel_(kernel), definition_(definition_of(kernel)) {}

  const KernelDef& definition() const override { return definition_; }

  bool claims(const Node& node, const std::vector<StaticType>& types) const override {
    std::vector<OlTensor> inputs;
    for (const StaticType& type : types) inputs.push_back(describe(type));
    const ParameterValues parameters(kernel_, nullptr);
    const NodeView view(node, std::move(inputs), parameters.values);
    return !kernel_.accepts || kernel_.accepts(&view.raw);
  }

  std::unique_ptr<Kernel> create(Setup& setup) const override {
    return std::make_unique<PluginKernel>(kernel_, setup);
  }

 private:
  const OlKernel& kernel_;
  KernelDef definition_;
};

}  // namespace

std::vector<std::shared_ptr<Implementation>> load_plugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  OL_CHECK(library, "it cannot be loaded: ", dlerror());
  const auto entry = reinterpret_cast<const OlPlugin* (*)()>(dlsym(library, "onnx_light_plugin"));
  const OlPlugin* plugin = entry ? entry() : nullptr;
  OL_CHECK(plugin, "it exports no onnx_light_plugin(); include <onnx_light/plugin.hpp>");
  OL_CHECK(plugin->abi == OL_PLUGIN_ABI, "it was built for plug-in ABI version ", plugin->abi,
           ", and this onnx-light has version ", OL_PLUGIN_ABI, "; compile it again");
  OL_CHECK(plugin->kernel_count > 0, "it declares no kernel; add an OL_KERNEL line");
  std::vector<std::shared_ptr<Implementation>> implementations;
  for (int i = 0; i < plugin->kernel_count; ++i) {
    implementations.push_back(std::make_shared<PluginImplementation>(plugin->kernels[i]));
  }
  return implementations;
}

}  // namespace onnx_light
