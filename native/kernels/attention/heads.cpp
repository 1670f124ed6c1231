#include "kernels/attention/attend.h"
#include "kernels/attention/score_loops.h"
#include "kernels/shape/concat.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {

Heads Heads::of_rank_4(const Tensor& tensor) {
  OL_CHECK(tensor.rank() == 4, "expected [batch, heads, sequence, size], not ", tensor.shape());
  const Shape &s = tensor.shape(), strides = contiguous_strides(s);
  return {tensor, s[0], s[1], s[2], s[3], strides[0], strides[1], s[3]};
}

Heads Heads::of_rank_3(const Tensor& tensor, int64_t heads) {
  const Shape& s = tensor.shape();
  OL_CHECK(s.size() == 3, "expected [batch, sequence, hidden], not ", s);
  OL_CHECK(heads > 0 && s[2] % heads == 0, "a hidden size of ", s[2], " cannot be split into ",
           heads, " heads");
  return {tensor, s[0], heads, s[1], s[2] / heads, s[1] * s[2], s[2] / heads, s[2]};
}

Heads Heads::broadcast(const Tensor& tensor, int64_t batch, int64_t heads, int64_t rows) {
  const int64_t width = tensor.dim(-1);
  const Shape strides = broadcast_strides(tensor.shape(), {batch, heads, rows, width});
  return {tensor, batch, heads, rows, width, strides[0], strides[1], strides[2]};
}

Heads Heads::of_columns(const Tensor& tensor, int64_t first, int64_t heads, int64_t width) {
  const Shape& s = tensor.shape();
  OL_CHECK(s.size() == 3 && checked_add(first, checked_mul(heads, width)) <= s[2], "the shape ", s,
           " does not hold ", heads, " heads of size ", width);
  return {tensor, s[0], heads, s[1], width, s[1] * s[2], width, s[2], first};
}

Tensor Heads::gathered(const NodeScope& scope) const {
  return strided_copy(scope, tensor, first, shape(), {batch_stride, head_stride, row_stride, 1});
}

Tensor append_rows(const NodeScope& scope, const Tensor* past, const Heads& recent) {
  const Tensor rows = recent.gathered(scope);
  if (!past) return rows;
  return concatenate(
      scope, 2, [&](int64_t i) -> const Tensor& { return i ? rows : *past; }, 2, false);
}

Tensor mask_of_booleans(const NodeScope& scope, const Tensor& booleans, DType type, double if_true,
                        double if_false) {
  Tensor mask(type, booleans.shape());
  const auto* flags = reinterpret_cast<const uint8_t*>(booleans.data<bool>());
  dispatch<float, double>(type, [&]<class T>() {
    scope.parallel_for(mask.size(), [&](int64_t begin, int64_t end) {
      OL_SIMD(scope.isa(), score_loops<T>)().choose(flags + begin, end - begin, if_true, if_false,
                                                    mask.raw<T>() + begin);
    });
  });
  return mask;
}

void check_heads(const Heads& q, const Heads& k, const Heads& v) {
  OL_CHECK(q.batch == k.batch && q.width == k.width, "Q ", q.shape(), " and K ", k.shape(),
           " must agree in batch and head size");
  OL_CHECK(k.batch == v.batch && k.heads == v.heads && k.rows == v.rows, "K ", k.shape(), " and V ",
           v.shape(), " must agree in batch, heads and length");
  OL_CHECK(k.heads > 0 ? q.heads % k.heads == 0 : q.heads == 0, "the ", q.heads,
           " query heads are no multiple of the ", k.heads, " key heads");
}

}  // namespace onnx_light
