#include "kernels/sorting/order.h"

#include "kernels/sorting/order_loops.h"

namespace onnx_light {

Tensor comparable(const NodeScope& scope, const Tensor& x) {
  if (kHalves.contains(x.dtype())) return scope.cast(x, DType::Float);
  if (x.item_size() < 4) return scope.cast(x, DType::Int32);
  if (x.dtype() == DType::UInt32) return scope.cast(x, DType::Int64);
  if (x.dtype() != DType::UInt64) return x;
  Tensor shifted(DType::Int64, x.shape());
  for (int64_t i = 0; i < x.size(); ++i)
    shifted.raw<int64_t>()[i] = x.raw<int64_t>()[i] ^ INT64_MIN;
  return shifted;
}

void make_keys(Isa isa, DType type, const void* x, int64_t count, bool reverse, void* keys) {
  order_loops(item_size(type), isa).make_keys(kFloats.contains(type), x, count, reverse, keys);
}

Ranker::Ranker(Isa isa, int64_t key_size, int64_t capacity)
    : isa_(isa),
      key_size_(key_size),
      capacity_(capacity + kKeyPadding),
      memory_(checked_mul(capacity_, 4)) {}

const int64_t* Ranker::least(const void* keys, int64_t count, int64_t k) {
  const auto part = [this](int index) { return memory_.data() + index * capacity_; };
  return order_loops(key_size_, isa_).least(keys, count, k, {part(0), part(1)}, {part(2), part(3)});
}

}  // namespace onnx_light
