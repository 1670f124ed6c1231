#include <algorithm>
#include <cstring>

#include "kernels/attention/attend_methods.h"
#include "kernels/attention/lane_loops.h"
#include "kernels/shape/blocks.h"

namespace onnx_light {
namespace {

// A block's scores, 24 KiB at most, stay in the L1 cache beside the queries or the results.
constexpr int64_t kBlockKeys = 96, kMostQueries = 64;
constexpr int64_t kRowsAhead = 16, kFloat = sizeof(float);

class LaneAttender {
 public:
  LaneAttender(Isa isa, const AttentionProblem& p)
      : isa_(isa),
        p_(p),
        loops_(OL_SIMD(isa, lane_loops)()),
        key_rows_(round_up(p.k.rows, kLaneRows)),
        value_size_(round_up(p.v.width, kLaneRows)),
        keys_(checked_mul(key_rows_, p.k.width)),
        values_(checked_mul(key_rows_, value_size_)),
        queries_(checked_mul(p.q.width, kMostQueries)),
        results_(checked_mul(value_size_, kMostQueries)) {
    OL_CHECK(key_rows_ <= INT32_MAX, "attention takes at most ", INT32_MAX, " keys");
  }

  void run(int64_t batch, int64_t head, int64_t first_row, int64_t rows) {
    const Visibility visibility(p_, batch);
    pack(batch, head / (p_.q.heads / p_.k.heads), visibility.key_count());
    const int64_t width = round_up(rows, loops_.lanes);
    const LaneTile tile{
        width,  p_.k.width, p_.v.width,        queries_.data(),     scores_,     results_.data(),
        peaks_, sums_,      float(p_.softcap), float(p_.replacing), first_seen_, end_seen_};
    turn(p_.q.at<float>(batch, head, first_row), p_.q.row_stride, rows, p_.q.width,
         queries_.data());
    std::fill_n(factors_, width, p_.scale);
    loops_.scale_columns(queries_.data(), p_.q.width, width, factors_);
    for (int64_t i = 0; i < width; ++i) {
      const KeyRange seen = visibility.of(first_row + std::min(i, rows - 1));
      first_seen_[i] = seen.first, end_seen_[i] = seen.end;
      peaks_[i] = p_.sinks ? p_.sinks[head] : -__builtin_inff(), sums_[i] = p_.sinks ? 1 : 0;
    }

    const int64_t start = first_seen_[0] / kLaneRows * kLaneRows, end = end_seen_[rows - 1];
    if (start >= end) std::fill_n(results_.data(), value_size_ * width, 0);
    for (int64_t first = start; first < end; first += kBlockKeys) {
      const int64_t keys = std::min(kBlockKeys, end - first), count = round_up(keys, kLaneRows);
      KeyBlock block{.first = first,
                     .count = count,
                     .keys = keys_.data() + first * p_.k.width,
                     .values = values_.data() + first * kLaneRows,
                     .values_stride = key_rows_ * kLaneRows,
                     .key_mask = nullptr,
                     .mask = nullptr,
                     .hides_some = first < first_seen_[rows - 1] || first + count > end_seen_[0],
                     .is_first = first == start};
      if (p_.mask.tensor.defined()) {
        const int64_t column = visibility.first_mask_column() + first;
        stage_mask(p_.mask.at<float>(batch, head, first_row) + column, rows, keys, block);
      }
      if (first + kBlockKeys >= end) {
        // The rows of a head lie too far apart for the hardware to see them coming.
        prefetch(p_.y, batch, head, first_row, rows);
        prefetch(p_.q, batch, head, first_row + rows, rows);
      }
      loops_.absorb(tile, block);
    }
    finish(p_.y.at<float>(batch, head, first_row), rows, width);
  }

 private:
  static void prefetch(const Heads& x, int64_t batch, int64_t head, int64_t first, int64_t rows) {
    for (int64_t row = first; row < std::min(first + rows, x.rows); ++row) {
      const float* start = x.at<float>(batch, head, row);
      for (int64_t i = 0; i < x.width; i += kCacheLineBytes / kFloat)
        __builtin_prefetch(start + i, 0, 2);
    }
  }

  void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                 float* target, int64_t target_stride) const {
    OL_SIMD(isa_, transpose_block)(reinterpret_cast<const char*>(source), source_stride * kFloat,
                                   reinterpret_cast<char*>(target), target_stride * kFloat, rows,
                                   columns, kFloat);
  }

  // Gives each row a lane. The spare lanes are zero.
  void turn(const float* source, int64_t stride, int64_t rows, int64_t columns,
            float* target) const {
    const int64_t width = round_up(rows, loops_.lanes);
    if (width > rows) std::fill_n(target, columns * width, 0);
    transpose(source, stride, rows, columns, target, width);
  }

  void stage_mask(const float* mask, int64_t rows, int64_t keys, KeyBlock& block) {
    const bool is_shared = p_.mask.row_stride == 0;
    if (is_shared && std::all_of(mask, mask + keys, [](float value) { return value == 0; })) return;
    const int64_t width = is_shared ? 1 : round_up(rows, loops_.lanes);
    is_shared ? void(std::copy_n(mask, keys, mask_))
              : turn(mask, p_.mask.row_stride, rows, keys, mask_);
    std::fill(mask_ + keys * width, mask_ + block.count * width, 0);
    (is_shared ? block.key_mask : block.mask) = mask_;
  }

  void pack(int64_t batch, int64_t head, int64_t count) {
    if (batch == batch_ && head == head_) return;
    batch_ = batch, head_ = head;
    const int64_t size = p_.k.width, padded = round_up(count, kLaneRows);
    std::fill(keys_.data() + count * size, keys_.data() + padded * size, 0);
    const float* const v = p_.v.at<float>(batch, head, 0);
    const int64_t stride = p_.v.row_stride, whole = p_.v.width - p_.v.width % kLaneRows;
    for (int64_t key = 0; key < padded; key += kLaneRows) {
      prefetch(p_.k, batch, head, key + kRowsAhead, kLaneRows);
      prefetch(p_.v, batch, head, key + kRowsAhead, kLaneRows);
      OL_SIMD(isa_, copy_rows)(reinterpret_cast<const char*>(p_.k.at<float>(batch, head, key)),
                               p_.k.row_stride * kFloat,
                               reinterpret_cast<char*>(keys_.data() + key * size), size * kFloat,
                               std::min(kLaneRows, count - key), size * kFloat, false);
      int64_t column = 0;
      // A group of keys and of columns fills one cache line.
      for (; column < whole && key + kLaneRows <= count; column += kLaneRows) {
        float* target = values_.data() + column * key_rows_ + key * kLaneRows;
#pragma GCC unroll 4
        for (int64_t i = 0; i < kLaneRows; ++i) {
          std::memcpy(target + i * kLaneRows, v + (key + i) * stride + column, kLaneRows * kFloat);
        }
      }
      for (; column < value_size_; ++column) {
        float* target =
            values_.data() + (column - column % kLaneRows) * key_rows_ + column % kLaneRows;
        for (int64_t i = key; i < key + kLaneRows; ++i) {
          target[i * kLaneRows] = i < count && column < p_.v.width ? v[i * stride + column] : 0;
        }
      }
    }
  }

  void finish(float* y, int64_t rows, int64_t width) {
    for (int64_t i = 0; i < width; ++i)
      factors_[i] = sums_[i] == 0 ? p_.blind_result : 1 / sums_[i];
    loops_.scale_columns(results_.data(), p_.v.width, width, factors_);
    transpose(results_.data(), width, p_.v.width, rows, y, p_.y.row_stride);
    for (int64_t i = 0; i < rows && p_.drops_nan_weights; ++i) {
      if (sums_[i] != sums_[i]) std::fill_n(y + i * p_.y.row_stride, p_.v.width, 0);
    }
  }

  const Isa isa_;
  const AttentionProblem& p_;
  const LaneLoops& loops_;
  const int64_t key_rows_, value_size_;
  Scratch<float> keys_, values_, queries_, results_;
  int64_t batch_ = -1, head_ = -1;  // Whose keys and values are packed.
  alignas(64) float scores_[kBlockKeys * kMostQueries], mask_[kBlockKeys * kMostQueries];
  alignas(64) float peaks_[kMostQueries], sums_[kMostQueries], factors_[kMostQueries];
  alignas(64) int32_t first_seen_[kMostQueries], end_seen_[kMostQueries];
};

}  // namespace

void attend_by_lanes(Isa isa, const AttentionProblem& p, QueryTiles tiles, int64_t begin,
                     int64_t end) {
  LaneAttender attender(isa, p);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t head = i / tiles.per_head, first = i % tiles.per_head * tiles.rows;
    attender.run(head / p.q.heads, head % p.q.heads, first, std::min(tiles.rows, p.q.rows - first));
  }
}

}  // namespace onnx_light
