#include "kernels/convolution/staged_row.h"

namespace onnx_light::OL_ISA {
namespace {

// Calls body(i) for whole vectors that cover [0, count), of which the last may overlap the others.
template <class T, class Body>
OL_INLINE void cover(int64_t count, Body body) {
  for (int64_t i = 0; i + kLanes<T> < count; i += kLanes<T>) body(i);
  body(count - kLanes<T>);
}

template <int Stride, class T>
void stage_planes_by(const StagedLayout& layout, Readable<T> x, int64_t first, int64_t count,
                     T* staged) {
  const RowLayout row = layout.row;
  // A band of rows is too short for the hardware to prefetch; the next plane's is fetched here.
  const int64_t ahead = count > 1 ? layout.input_size : 1024 / sizeof(T);
  for (int64_t plane = 0; plane < count; ++plane) {
    T* target = staged + plane * layout.plane_size;
    for (int64_t r = 0; r < layout.rows; ++r, target += row.pitch()) {
      const int64_t source = layout.sources[r];
      const int64_t offset = (first + plane) * layout.input_size + source;
      if (source == kUnreadRow) continue;
      if (source == kPaddingRow) {
        for (int64_t i = 0; i < row.pitch(); i += kLanes<T>) {
          store(target + i, Vec<T>{});
          asm("");  // Or this becomes a call to memset, which costs more than a short row.
        }
      } else if (has_margins(row, x, offset)) [[likely]] {
        stage_row<Stride>(row, T{}, target, [&, from = x.data + offset](int64_t column) {
          __builtin_prefetch(from + column + ahead);
          return load(from + column);
        });
      } else {
        stage_row<Stride>(row, T{}, target,
                          [&](int64_t column) { return load_clipped(x, offset + column); });
      }
    }
  }
}

template <class T>
OL_INLINE Vec<T> clamp(Vec<T> v, const PlaneFilter<T>& filter) {
  return min(splat(filter.maximum), max(splat(filter.minimum), v));
}

// The weights of a 3x3 filter stay in registers.
template <class T>
void filter_by_nine_taps(const StagedLayout& layout, const T* staged, const PlaneFilter<T> filter,
                         T* output) {
  constexpr int kTaps = 9;
  Vec<T> weights[kTaps];
  int64_t taps[kTaps];
  for (int t = 0; t < kTaps; ++t) weights[t] = splat(filter.weights[t]), taps[t] = layout.taps[t];
  const int64_t width = layout.row.output_width;
  T* const end = output + layout.output_rows * width;
  for (const int64_t* start = layout.starts; output < end; ++start, output += width) {
    const T* from = staged + *start;
    for (T* to = output; to < output + width; to += kLanes<T>, from += kLanes<T>) {
      asm("" : "+r"(from));  // Or GCC keeps a pointer for each tap, and runs out of registers.
      Vec<T> sums[] = {splat(filter.bias), load(from + taps[0]) * weights[0]};
      for (int t = 1; t < kTaps; ++t)
        sums[t % 2] = fma(load(from + taps[t]), weights[t], sums[t % 2]);
      store_overhanging(to, clamp(sums[0] + sums[1], filter), end - to);
    }
  }
}

template <class T>
void filter_by_any_taps(const StagedLayout& layout, const T* staged, const PlaneFilter<T> filter,
                        T* output) {
  constexpr int kSums = 8;  // So many in flight hide the latency of adding to each.
  const int64_t width = layout.row.output_width, size = layout.output_rows * width;
  for (int64_t row = 0, column = 0; row < layout.output_rows;) {
    int64_t sources[kSums], targets[kSums];
    Vec<T> sums[kSums];
    for (int s = 0; s < kSums; ++s) {
      const bool is_spare = row == layout.output_rows;
      sources[s] = is_spare ? 0 : layout.starts[row] + column;
      targets[s] = row * width + column;
      sums[s] = splat(filter.bias);
      if (!is_spare && (column += kLanes<T>) >= width) column = 0, ++row;
    }
    for (int64_t tap = 0; tap < layout.tap_count; ++tap) {
      const T* shifted = staged + layout.taps[tap];
      const Vec<T> weight = splat(filter.weights[tap]);
      for (int s = 0; s < kSums; ++s) sums[s] = fma(load(shifted + sources[s]), weight, sums[s]);
    }
    Vec<T> results[kSums];
    for (int s = 0; s < kSums; ++s) results[s] = clamp(sums[s], filter);
    _Pragma("GCC unroll 1") for (int s = 0; s < kSums; ++s) {
      if (targets[s] >= size) break;
      store_overhanging(output + targets[s], results[s], size - targets[s]);
    }
  }
}

}  // namespace

template <class T>
void stage_planes(const StagedLayout& layout, Readable<T> x, int64_t first, int64_t count,
                  T* staged) {
  with_vector_stride(
      layout.row, [&]<int Stride>() { stage_planes_by<Stride>(layout, x, first, count, staged); });
}

template <class T>
void pack_patches(const StagedLayout& layout, const T* staged, const PatchBlock& block, T* target) {
  const int64_t width = block.panel_width, plane = layout.plane_size, taps = layout.tap_count;
  const T* first_plane = staged + block.first_row / taps * plane;
  const int64_t first_tap = block.first_row % taps;
  int64_t row = block.first_column / layout.row.output_width;
  int64_t column = block.first_column % layout.row.output_width;
  // Calls copy(from, to) for each row of the block.
  const auto each_row = [&](int64_t source, T* to, auto copy) {
    const T* channel = first_plane + source;
    for (int64_t i = 0, tap = first_tap; i < block.rows; ++i, to += width) {
      copy(channel + layout.taps[tap], to);
      if (++tap == taps) tap = 0, channel += plane;
    }
  };
  for (int64_t done = 0; done < block.columns; done += width, target += block.rows * width) {
    const int64_t used = least(width, block.columns - done);
    if (used < width) __builtin_memset(target, 0, block.rows * width * sizeof(T));
    // A panel has one piece from each output row that it crosses.
    for (int64_t at = 0, count; at < used; at += count) {
      count = least(used - at, layout.row.output_width - column);
      const int64_t source = layout.starts[row] + column;
      if (count == 2 * kLanes<T>) {
        each_row(source, target + at, [](const T* from, T* to) {
          store(to, load(from));
          store(to + kLanes<T>, load(from + kLanes<T>));
        });
      } else if (count >= kLanes<T>) {
        each_row(source, target + at, [=](const T* from, T* to) {
          cover<T>(count, [=](int64_t i) { store(to + i, load(from + i)); });
        });
      } else if (at + kLanes<T> <= used) {  // The next piece overwrites the excess.
        each_row(source, target + at, [](const T* from, T* to) { store(to, load(from)); });
      } else {
        each_row(source, target + at,
                 [=](const T* from, T* to) { store_partial(to, load(from), count); });
      }
      if ((column += count) == layout.row.output_width) column = 0, ++row;
    }
  }
}

template <class T>
void filter_plane(const StagedLayout& layout, const T* staged, const PlaneFilter<T>& filter,
                  T* output) {
  (layout.tap_count == 9 ? filter_by_nine_taps<T> : filter_by_any_taps<T>)(layout, staged, filter,
                                                                           output);
}

#define OL_INSTANTIATE(T)                                                             \
  template void stage_planes(const StagedLayout&, Readable<T>, int64_t, int64_t, T*); \
  template void pack_patches(const StagedLayout&, const T*, const PatchBlock&, T*)
OL_INSTANTIATE(float);
OL_INSTANTIATE(double);
template void filter_plane(const StagedLayout&, const float*, const PlaneFilter<float>&, float*);
template void filter_plane(const StagedLayout&, const double*, const PlaneFilter<double>&, double*);

}  // namespace onnx_light::OL_ISA
