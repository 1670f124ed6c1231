// Reading what the operators that move data have in common.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

// A list that was an attribute, and became an input at opset `since`. Empty if it is absent.
inline Shape ints_argument(const Context& ctx, std::string_view attribute, int input, int since) {
  if (ctx.opset() < since) return ctx.node().get_ints(attribute);
  return ctx.has_input(input) ? ctx.input(input).to_ints() : Shape();
}

// 0, 1, ..., rank - 1
inline Shape all_axes(int64_t rank) {
  Shape axes;
  for (int64_t axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

inline void require_same_type(const Tensor& data, const Tensor& other, const char* name) {
  OL_CHECK(other.dtype() == data.dtype(), name, " must be of type ", data.dtype(), ", not ",
           other.dtype());
}

// A BOOL tensor of one element.
inline bool truth_of(const Tensor& tensor, const char* name) {
  OL_CHECK(tensor.dtype() == DType::Bool && tensor.size() == 1, name, " must be one BOOL, not ",
           tensor.dtype(), " of shape ", tensor.shape());
  return *tensor.raw() != 0;
}

// A tensor seen as [outer, extent, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int64_t axis)
      : outer(shape.product(0, axis)),
        extent(shape[axis]),
        inner(shape.product(axis + 1, shape.size())) {}

  int64_t outer, extent, inner;
};

}  // namespace onnx_light
