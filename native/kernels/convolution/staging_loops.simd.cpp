#include "kernels/convolution/staging_loops.h"

#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

OL_INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// Calls body(i) for whole vectors that cover [0, count), of which the last may overlap the others.
template <class T, class Body>
OL_INLINE void cover(int64_t count, Body body) {
  for (int64_t i = 0; i + kLanes<T> < count; i += kLanes<T>) body(i);
  body(count - kLanes<T>);
}

template <class T>
OL_INLINE void fill(T* target, int64_t count, T value) {
  if (count >= kLanes<T>)
    return cover<T>(count, [=](int64_t i) { store(target + i, splat(value)); });
  if (count > 0) store_partial(target, splat(value), count);
}

template <class T>
OL_INLINE void copy_strided(const T* source, int64_t stride, T* target, int64_t count) {
  if (stride == 1 && count >= kLanes<T>) {
    cover<T>(count, [=](int64_t i) { store(target + i, load(source + i)); });
  } else if (stride == 1) {
    store_partial(target, load_partial(source, count), count);
  } else if (stride == 2 && count > kLanes<T>) {
    // A pair of loads ends one past the last element that it uses, which may not exist.
    cover<T>(count - 1, [=](int64_t i) {
      store(target + i, even_lanes(load(source + 2 * i), load(source + 2 * i + kLanes<T>)));
    });
    target[count - 1] = source[2 * (count - 1)];
  } else {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * stride];
  }
}

// A vector's worth of outputs, at the end of a row perhaps fewer.
struct Spot {
  int64_t source, target, count;
};

// So many sums in flight hide the latency of adding to each.
constexpr int kSpots = 8;

template <Slide Kind, class T>
OL_INLINE void slide_spots(const StagedLayout& layout, const T* staged,
                           const SlideOptions<T>& options, const Spot* spots, T* output,
                           int64_t output_size) {
  Vec<T> sums[kSpots];
  int64_t sources[kSpots];
  for (int s = 0; s < kSpots; ++s) {
    sources[s] = spots[s].source;
    sums[s] = splat<T>(Kind == Slide::Maximum ? -__builtin_inf() : options.bias);
  }
  for (int64_t tap = 0; tap < layout.tap_count; ++tap) {
    const T* shifted = staged + layout.taps[tap];
    const Vec<T> weight = splat<T>(Kind == Slide::Weighted ? options.weights[tap] : 0);
    for (int s = 0; s < kSpots; ++s) {
      const Vec<T> value = load(shifted + sources[s]);
      if constexpr (Kind == Slide::Maximum) sums[s] = max_or_nan(sums[s], value);
      if constexpr (Kind == Slide::Sum) sums[s] += value;
      if constexpr (Kind == Slide::Weighted) sums[s] = fma(value, weight, sums[s]);
    }
  }
  Vec<T> results[kSpots];
  for (int s = 0; s < kSpots; ++s) {
    results[s] = sums[s];
    if constexpr (Kind == Slide::Sum) results[s] *= load(options.scales + spots[s].target);
    if constexpr (Kind == Slide::Weighted) {
      results[s] = min(splat(options.maximum), max(splat(options.minimum), sums[s]));
    }
  }
  // What a whole vector writes past a row's end, the next row overwrites.
  if (spots[kSpots - 1].target + kLanes<T> <= output_size) {
    for (int s = 0; s < kSpots; ++s) store(output + spots[s].target, results[s]);
    return;
  }
#pragma GCC unroll 1
  for (int s = 0; s < kSpots; ++s)
    store_partial(output + spots[s].target, results[s], spots[s].count);
}

template <Slide Kind, class T>
void slide_as(const StagedLayout& layout, const T* staged, const SlideOptions<T>& options,
              T* output) {
  const int64_t width = layout.output_width, output_size = layout.output_rows * width;
  Spot spots[kSpots];
  for (int64_t row = 0, column = 0; row < layout.output_rows;) {
    for (int s = 0; s < kSpots; ++s) {
      if (row == layout.output_rows) {
        spots[s] = spots[s - 1];
        continue;
      }
      spots[s] = {layout.starts[row] + column, row * width + column, width - column};
      if ((column += kLanes<T>) >= width) column = 0, ++row;
    }
    slide_spots<Kind>(layout, staged, options, spots, output, output_size);
  }
}

}  // namespace

template <class T>
void stage_plane(const StagedLayout& layout, const T* input, T padding, T* staged) {
  const int64_t width = layout.phase_width, stride = layout.stride, pitch = layout.phases * width;
  for (int64_t phase = 0; phase < layout.phases; ++phase) {
    // Element i of this phase is column i * stride + shift of the input.
    const int64_t shift = phase - layout.pad, past = layout.input_width - shift;
    const int64_t begin = least(width, shift < 0 ? ceil_div(-shift, stride) : 0);
    const int64_t end = past > begin * stride ? least(width, ceil_div(past, stride)) : begin;
    T* target = staged + phase * width;
    for (int64_t row = 0; row < layout.rows; ++row, target += pitch) {
      const int64_t source = layout.sources[row];
      if (source == kUnreadRow) continue;
      if (source == kPaddingRow || begin == end) {
        fill(target, width, padding);
        continue;
      }
      fill(target, begin, padding);
      copy_strided(input + (source + begin * stride + shift), stride, target + begin, end - begin);
      fill(target + end, width - end, padding);
    }
  }
}

template <class T>
void pack_patches(const StagedLayout& layout, const T* staged, const PatchBlock& block, T* target) {
  const int64_t width = block.panel_width, plane = layout.plane_size(), taps = layout.tap_count;
  const T* first_plane = staged + block.first_row / taps * plane;
  const int64_t first_tap = block.first_row % taps;
  int64_t row = block.first_column / layout.output_width;
  int64_t column = block.first_column % layout.output_width;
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
      count = least(used - at, layout.output_width - column);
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
      if ((column += count) == layout.output_width) column = 0, ++row;
    }
  }
}

template <class T>
void slide(const StagedLayout& layout, const T* staged, const SlideOptions<T>& options, T* output) {
  if (options.kind == Slide::Maximum)
    return slide_as<Slide::Maximum>(layout, staged, options, output);
  if (options.kind == Slide::Sum) return slide_as<Slide::Sum>(layout, staged, options, output);
  slide_as<Slide::Weighted>(layout, staged, options, output);
}

#define OL_INSTANTIATE(T)                                          \
  template void stage_plane(const StagedLayout&, const T*, T, T*); \
  template void pack_patches(const StagedLayout&, const T*, const PatchBlock&, T*)
OL_INSTANTIATE(float);
OL_INSTANTIATE(double);
OL_INSTANTIATE(int32_t);
template void slide(const StagedLayout&, const float*, const SlideOptions<float>&, float*);
template void slide(const StagedLayout&, const double*, const SlideOptions<double>&, double*);

}  // namespace onnx_light::OL_ISA
