// Conv over channels-last images, and chains of them. The layout passes make them, from nodes whose
// weights and bias are constants of fitting shapes.
#include "kernels/convolution/conv.h"

#include "kernels/convolution/channels_last/chain.h"

namespace onnx_light {
namespace {

class Conv : public Kernel {
 public:
  explicit Conv(Setup& setup) {
    for (Node& node : layers_of(setup.node())) {
      const int input = weights_input(layers_.size());
      layers_.emplace_back(setup, std::move(node), *setup.constant(input),
                           setup.constant(input + 1), setup.output_type(0).shape);
    }
    for (size_t i = 0; i < layers_.size(); ++i) setup.drop_constant(weights_input(i));
  }

  void run(Context& ctx) const override {
    std::vector<ChainLink> links;
    links.reserve(layers_.size());
    Shape shape = ctx.input(0).shape();
    for (const ConvLayer& layer : layers_) {
      const ConvShapes shapes = layer.shapes(shape);
      shape = channels_last_shape(shapes.result());
      links.push_back({&layer, layer.problem(shapes)});
    }
    links[0].problem.sweep.x = ctx.input(0).data<float>();
    const Tensor* addend = ctx.optional_input(kConvAddend);
    const bool adds_later = addend && addend->shape() != shape;
    Tensor& y = adds_later || layers_.back().uses_squares(shape)
                    ? ctx.output(0, DType::Float, shape)
                    : ctx.output_in_place(0, DType::Float, shape, {kConvAddend});
    PixelConvolution& last = links.back().problem;
    last.results.y = y.data<float>();
    if (adds_later) {
      last.results = {last.results.y, last.results.bias}, last.activation = nullptr;
    } else if (addend) {
      last.results.addend = addend->data<float>();
    }
    if (y.size() > 0) run_chain(ctx, links);
    if (adds_later) finish_by_broadcasting(ctx, y, layers_.back().activation());
  }

 private:
  std::vector<ConvLayer> layers_;
};

KernelDef convolution(const char* name) {
  return with_gemm_tuning(KernelDef(name, 1))
      .domain(kInternalDomain)
      .tuned_as("Conv")
      .types(DType::Float)
      .create<Conv>();
}

OL_REGISTER(convolution("ChannelsLastConv"));
OL_REGISTER(convolution("ChannelsLastConvChain"));

}  // namespace
}  // namespace onnx_light
