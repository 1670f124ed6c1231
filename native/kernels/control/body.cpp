#include "kernels/control/body.h"

namespace onnx_light {
namespace {

thread_local std::vector<std::vector<Value>> spare_lists;

std::vector<Value> take_list() {
  if (spare_lists.empty()) return {};
  std::vector<Value> list = std::move(spare_lists.back());
  spare_lists.pop_back();
  return list;
}

void give_back(std::vector<Value>& list) {
  list.clear();
  spare_lists.push_back(std::move(list));
}

Shape stacked(int64_t count, Shape shape) {
  shape.insert(0, count);
  return shape;
}

}  // namespace

Body::Body(Context& ctx, std::string_view attribute, int inputs_given, int outputs_needed)
    : inputs(take_list()), outputs(take_list()), ctx_(ctx), graph_(ctx.subgraph(attribute)) {
  OL_CHECK(input_count(graph_) == inputs_given, attribute, " must take ", inputs_given,
           " inputs, not ", input_count(graph_));
  OL_CHECK(output_count(graph_) >= outputs_needed, attribute, " must have ", outputs_needed,
           " outputs, not ", output_count(graph_));
  inputs.resize(inputs_given);
}

Body::~Body() {
  give_back(outputs);
  give_back(inputs);
}

void Stack::put(const NodeScope& scope, int64_t index, const Tensor& tensor, int64_t expected) {
  if (!storage_.defined()) {
    shape_ = tensor.shape();
    storage_ = Tensor(tensor.dtype(), stacked(std::max(expected, index + 1), shape_));
  }
  OL_CHECK(tensor.dtype() == storage_.dtype() && tensor.shape() == shape_,
           "a scan output changed from ", storage_.dtype(), " ", shape_, " to ", tensor.dtype(),
           " ", tensor.shape(), " between iterations");
  if (index >= storage_.shape()[0]) {
    Tensor larger(tensor.dtype(), stacked(checked_mul(index, 2), shape_));
    scope.copy(tensor.dtype(), storage_.raw(), larger.raw(), storage_.size());
    storage_ = std::move(larger);
  }
  scope.copy(tensor.dtype(), tensor.raw(), storage_.raw() + index * tensor.bytes(), tensor.size());
}

Tensor Stack::finish(int64_t count, const StaticType& declared) const {
  if (storage_.defined()) return storage_.view(0, stacked(count, shape_));
  if (declared.element_type == DType::Undefined) {
    unsupported("the body never ran, and the type of its scan output is not declared");
  }
  Shape shape = declared.has_shape ? declared.shape : Shape();
  for (int64_t& extent : shape) extent = std::max<int64_t>(extent, 0);
  return Tensor::zeros(declared.element_type, stacked(count, shape));
}

}  // namespace onnx_light
