#include "kernels/attention/attend.h"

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

void check_heads(const Heads& q, const Heads& k, const Heads& v) {
  OL_CHECK(q.batch == k.batch && q.width == k.width, "Q ", q.shape(), " and K ", k.shape(),
           " must agree in batch and head size");
  OL_CHECK(k.batch == v.batch && k.heads == v.heads && k.rows == v.rows, "K ", k.shape(), " and V ",
           v.shape(), " must agree in batch, heads and length");
  OL_CHECK(k.heads > 0 ? q.heads % k.heads == 0 : q.heads == 0, "the ", q.heads,
           " query heads are no multiple of the ", k.heads, " key heads");
}

}  // namespace onnx_light
