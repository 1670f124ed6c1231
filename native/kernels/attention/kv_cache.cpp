#include "kernels/attention/kv_cache.h"

#include <algorithm>

#include "core/convert.h"

namespace onnx_light {

KvCache::KvCache(const Tensor* past, const Heads& recent, const CacheFormat& format,
                 const CacheStep* steps, int64_t capacity)
    : format_(format), steps_(steps), recent_(recent) {
  const int64_t width = format.bits == 4 ? ceil_div(recent.width, 2) : recent.width;
  const auto allocate = [&](DType type, int64_t rows, int64_t columns) {
    return Heads::of_rank_4(Tensor(type, {recent.batch, recent.heads, rows, columns}));
  };
  if (past) {
    past_ = Heads::of_rank_4(*past);
    OL_CHECK(past_.batch == recent.batch && past_.heads == recent.heads && past_.width == width &&
                 past->dtype() == format.type,
             "the past must be ", format.type, " [", recent.batch, ", ", recent.heads, ", length, ",
             width, "], not ", past->dtype(), " ", past->shape());
  }
  OL_CHECK(!format.bits ||
               (format.scale && format.scale->dtype() == DType::Float &&
                (format.scale->size() == 1 || format.scale->size() == recent.heads * recent.width)),
           "a quantised cache needs one FLOAT scale, or ", recent.heads * recent.width);
  int64_t rows = 0;
  bool evicts = false;
  for (const CacheStep* step = steps; step < steps + recent.batch; ++step) {
    OL_CHECK(step->kept <= past_.rows, "seqlens_k asks for ", step->kept,
             " earlier positions, but the past has ", past_.rows);
    rows = std::max(rows, step->kept + step->added), evicts |= step->evicted > 0;
  }
  present_ = allocate(format.type, capacity, width);
  joined_ = evicts ? allocate(format.type, rows, width) : present_;
  readable_ = format.type == DType::Float ? joined_ : allocate(DType::Float, rows, recent.width);
  readable_.rows = rows;
}

char* KvCache::bytes(const Heads& heads, int64_t batch, int64_t head) const {
  return const_cast<char*>(heads.tensor.raw()) +
         heads.offset(batch, head, 0) * item_size(format_.type);
}

void KvCache::fill(Isa isa, int64_t batch, int64_t head) const {
  const auto [kept, added, evicted] = steps_[batch];
  const int64_t size = present_.width * item_size(format_.type), rows = kept + added;
  char *const joined = bytes(joined_, batch, head), *const present = bytes(present_, batch, head);
  std::copy_n(bytes(past_, batch, head), kept * size, joined);
  for (int64_t row = 0; row < added; ++row) {
    encode(isa, recent_.at<float>(batch, head, row), head, joined + (kept + row) * size);
  }
  if (present != joined) std::copy(joined + evicted * size, joined + rows * size, present);
  std::fill(present + (rows - evicted) * size, present + present_.rows * size, 0);
  if (format_.type == DType::Float) return;
  float* readable = readable_.at<float>(batch, head, 0);
  if (!format_.bits)
    return convert(format_.type, joined, DType::Float, readable, rows * recent_.width, isa);
  for (int64_t row = 0; row < rows; ++row)
    decode(joined + row * size, head, readable + row * recent_.width);
}

float KvCache::scale(int64_t head, int64_t column) const {
  const Tensor& scale = *format_.scale;
  return scale.raw<float>()[scale.size() == 1 ? 0 : head * recent_.width + column];
}

// Four-bit codes are offset by 8, and the low half of a byte comes first.
void KvCache::encode(Isa isa, const float* row, int64_t head, char* target) const {
  if (!format_.bits) return convert(DType::Float, row, format_.type, target, recent_.width, isa);
  const float half = 1 << (format_.bits - 1);
  for (int64_t i = 0; i < recent_.width; ++i) {
    const float step = scale(head, i), rounded = __builtin_rintf(row[i] * (step ? 1 / step : 1));
    const int code = __builtin_fminf(__builtin_fmaxf(rounded, -half), half - 1);
    if (format_.bits == 8) {
      target[i] = code;
    } else {
      target[i / 2] = i % 2 ? target[i / 2] | (code + 8) << 4 : code + 8;
    }
  }
}

void KvCache::decode(const char* row, int64_t head, float* target) const {
  for (int64_t i = 0; i < recent_.width; ++i) {
    const int code = format_.bits == 8 ? int8_t(row[i]) : (row[i / 2] >> i % 2 * 4 & 15) - 8;
    target[i] = code * scale(head, i);
  }
}

}  // namespace onnx_light
