#include "kernels/shape/mover.h"

#include "core/streaming.h"
#include "kernels/shape/blocks.h"

namespace onnx_light {

Mover::Mover(const NodeScope& scope, const Tensor& result, const Tensor& source)
    : type_(result.dtype()),
      item_size_(result.item_size()),
      isa_(scope.isa()),
      streaming_(
          type_ != DType::String &&
          pays_to_stream((result.size() + std::min(source.size(), result.size())) * item_size_,
                         scope.threads())) {}

Mover::~Mover() {
  if (streaming_) end_streaming();
}

void Mover::copy(const char* source, char* target, int64_t count) const {
  copy_rows(source, count, target, count, 1, count);
}

void Mover::fill(const char* element, char* target, int64_t count) const {
  copy_rows(element, 0, target, 1, count, 1);
}

void Mover::copy_rows(const char* source, int64_t source_stride, char* target,
                      int64_t target_stride, int64_t rows, int64_t width) const {
  source_stride *= item_size_;
  target_stride *= item_size_;
  if (type_ != DType::String) {
    const auto loop = OL_SIMD(isa_, copy_rows);
    return loop(source, source_stride, target, target_stride, rows, width * item_size_, streaming_);
  }
  for (int64_t i = 0; i < rows; ++i) {
    copy_elements(type_, source + i * source_stride, target + i * target_stride, width);
  }
}

void Mover::gather_rows(const char* source, const int64_t* positions, char* target, int64_t rows,
                        int64_t width) const {
  const int64_t bytes = width * item_size_;
  if (type_ != DType::String) {
    const auto loop = OL_SIMD(isa_, gather_rows);
    return loop(source, positions, item_size_, target, rows, bytes, streaming_);
  }
  for (int64_t i = 0; i < rows; ++i) {
    copy_elements(type_, source + positions[i] * item_size_, target + i * bytes, width);
  }
}

void fill_tensor(const NodeScope& scope, const char* element, Tensor& target) {
  scope.parallel_for(target.size(), [&](int64_t begin, int64_t end) {
    Mover(scope, target, Tensor()).fill(element, element_at(target, begin), end - begin);
  });
}

void copy_tensor(const NodeScope& scope, const Tensor& source, Tensor& target) {
  scope.parallel_for(target.size(), [&](int64_t begin, int64_t end) {
    Mover(scope, target).copy(element_at(source, begin), element_at(target, begin), end - begin);
  });
}

const char* zero_element(DType type) {
  static const std::string empty;
  static constexpr Bytes16 kZeros = {};
  return type == DType::String ? reinterpret_cast<const char*>(&empty)
                               : reinterpret_cast<const char*>(&kZeros);
}

}  // namespace onnx_light
