// Folds what follows a Conv into it: per-channel scales and shifts into the weights, and a residual
// sum and an activation into the product's epilogue. Each saves a pass over the result.
#include <cmath>

#include "graph/pass.h"
#include "kernels/convolution/conv.h"
#include "kernels/elementwise/activation_fusion.h"

namespace onnx_light {
namespace {

// False if a weight overflows or vanishes, which scaling the sum would not have made it do.
bool scale_weights(const float* from, int64_t count, double scale, float* to) {
  bool is_lost = false;
  for (int64_t i = 0; i < count; ++i) {
    to[i] = from[i] * scale;
    is_lost |= !std::isfinite(to[i]) || (to[i] == 0 && from[i] != 0 && scale != 0);
  }
  return !is_lost;
}

class Fuser {
 public:
  Fuser(GraphEditor& graph, Node& conv) : graph_(graph), conv_(conv) {}

  void run() {
    while (Node* next = consumer()) {
      if (!fold_affine(*next)) break;
      graph_.absorb(conv_, *next);
    }
    if (Node* next = consumer(); next && fuse_sum(*next)) take_as_epilogue(*next);
    if (Node* next = graph_.sole_consumer(conv_.outputs[0]); next && fuse_activation(*next)) {
      take_as_epilogue(*next);
    }
  }

 private:
  Node* consumer() {
    Node* next = graph_.sole_consumer(conv_.outputs[0]);
    return next && next->domain.empty() && next->outputs.size() == 1 && next->outputs[0] != kOmitted
               ? next
               : nullptr;
  }

  void take_as_epilogue(Node& next) {
    conv_.domain = kInternalDomain;
    graph_.absorb(conv_, next);
  }

  // A float constant with one value per filter along axis 1 of the result, if `rank` is given.
  const float* per_filter(ValueId id, const Tensor& weights, int64_t rank = 0) {
    const Tensor values = graph_.constant(id);
    if (values.dtype() != DType::Float || values.size() != weights.dim(0)) return nullptr;
    const int64_t axis = rank ? values.rank() - rank + 1 : 0;
    const bool fits = rank ? axis == 0 || axis == 1 : values.rank() == 1;
    return fits && values.dim(axis) == values.size() ? values.data<float>() : nullptr;
  }

  bool fold_affine(const Node& next) {
    const Tensor w = graph_.constant(conv_.inputs[1]);
    if (w.dtype() != DType::Float || w.rank() < 3 || w.size() == 0) return false;
    const float* bias = per_filter(conv_.input(2), w);
    if (!bias && conv_.input(2) != kOmitted) return false;
    const int64_t filters = w.dim(0);
    std::vector<double> scales(filters, 1), shifts(filters, 0);
    if (!read_affine(next, w, scales, shifts)) return false;

    const bool only_shifts = next.op_type == "Add";
    Tensor new_w = only_shifts ? w : Tensor(DType::Float, w.shape());
    Tensor new_bias(DType::Float, {filters});
    const int64_t k = w.size() / filters;
    for (int64_t filter = 0; filter < filters; ++filter) {
      const float* from = w.data<float>() + filter * k;
      float* to = new_w.data<float>() + filter * k;
      if (!only_shifts && !scale_weights(from, k, scales[filter], to)) return false;
      new_bias.data<float>()[filter] = (bias ? bias[filter] : 0) * scales[filter] + shifts[filter];
    }
    if (!only_shifts) graph_.set_input(conv_, 1, graph_.add_constant(new_w));
    graph_.set_input(conv_, 2, graph_.add_constant(new_bias));
    return true;
  }

  bool read_affine(const Node& next, const Tensor& w, std::vector<double>& scales,
                   std::vector<double>& shifts) {
    if ((next.op_type == "Mul" || next.op_type == "Add") && next.inputs.size() == 2) {
      const float* values = per_filter(other_input(next, conv_.outputs[0]), w, w.rank());
      if (values) (next.op_type == "Mul" ? scales : shifts).assign(values, values + w.dim(0));
      return values;
    }
    if (next.op_type != "BatchNormalization" || next.opset < 7 || next.get_int("training_mode", 0))
      return false;
    const float *scale = per_filter(next.input(1), w), *shift = per_filter(next.input(2), w);
    const float *mean = per_filter(next.input(3), w), *variance = per_filter(next.input(4), w);
    if (!scale || !shift || !mean || !variance) return false;
    for (int64_t filter = 0; filter < w.dim(0); ++filter) {
      scales[filter] =
          scale[filter] / std::sqrt(double{variance[filter]} + next.get_float("epsilon", 1e-5f));
      shifts[filter] = shift[filter] - mean[filter] * scales[filter];
    }
    return true;
  }

  bool fuse_sum(const Node& next) {
    if ((next.op_type != "Add" && next.op_type != "Sum") || next.inputs.size() != 2) return false;
    const ValueId addend = other_input(next, conv_.outputs[0]);
    // A depthwise Conv has no such epilogue.
    if (conv_.get_int("group", 1) != 1 && graph_.dim(conv_.input(1), 1) <= 1) return false;
    // The kernel would get a sum that broadcasts right, but gain nothing.
    const int64_t rank = graph_.rank(conv_.input(1));
    if (graph_.rank(addend) >= 0 && graph_.rank(addend) != rank) return false;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t ours = graph_.dim(conv_.output(0), axis), theirs = graph_.dim(addend, axis);
      if (ours != theirs && (ours == 1 || theirs == 1)) return false;
    }
    graph_.set_input(conv_, kConvAddend, addend);
    return true;
  }

  bool fuse_activation(const Node& next) {
    if (next.input(0) != conv_.outputs[0] || next.outputs.size() != 1) return false;
    const ActivationCall call = next.is("Clip")             ? clip(next)
                                : next.input(1) == kOmitted ? activation_of(next)
                                                            : ActivationCall();
    if (call) call.write_to(conv_);
    return bool(call);
  }

  ActivationCall clip(const Node& next) {
    if (next.opset < 11) return {};
    ActivationCall call{"Clip", {-__builtin_inff(), __builtin_inff()}};
    for (int side : {0, 1}) {
      if (next.input(side + 1) == kOmitted) continue;
      const Tensor bound = graph_.constant(next.inputs[side + 1]);
      if (bound.dtype() != DType::Float || bound.size() != 1) return {};
      call.parameters[side] = bound.to_double();
    }
    return call.parameters[0] <= call.parameters[1] ? call : ActivationCall();
  }

  GraphEditor& graph_;
  Node& conv_;
};

void fuse_convolutions(GraphEditor& graph) {
  for (Node* node : graph.nodes("Conv")) {
    if (node->inputs.size() >= 2 && node->outputs.size() == 1 &&
        graph.element_type(node->output(0)) == DType::Float) {
      fuse_conv_epilogue(graph, *node);
    }
  }
}

OL_REGISTER_PASS("conv_epilogue", Stage::Fuse, fuse_convolutions);

}  // namespace

void fuse_conv_epilogue(GraphEditor& graph, Node& conv) { Fuser(graph, conv).run(); }

}  // namespace onnx_light
