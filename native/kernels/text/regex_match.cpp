// RegexFullMatch.
#include "core/kernel.h"
#include "kernels/text/matcher.h"

namespace onnx_light {
namespace {

class RegexFullMatch : public Kernel {
 public:
  explicit RegexFullMatch(Setup& setup)
      : regex_(compile_regex(setup.node().get_string("pattern", ""))) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const std::string* texts = x.data<std::string>();
    bool* y = ctx.output(0, DType::Bool, x.shape()).data<bool>();
    ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
      for (Matcher matcher(regex_); i < end; ++i) y[i] = matcher.matches(texts[i]);
    });
  }

 private:
  Regex regex_;
};

OL_REGISTER(
    KernelDef("RegexFullMatch", 20).types(DType::String).parallel(8192).create<RegexFullMatch>());

}  // namespace
}  // namespace onnx_light
