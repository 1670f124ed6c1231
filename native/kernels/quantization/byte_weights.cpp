#include "kernels/quantization/byte_weights.h"

#include <algorithm>
#include <cstring>

namespace onnx_light {
namespace {

// Widening both operands costs a fifth to a third more than multiplying bytes does.
constexpr int64_t kQuadsForEachSpill = 4;
constexpr int64_t kFewestRowsForPairs = 3;

}  // namespace

uint8_t unsigned_flip(DType type) {
  OL_CHECK(kQuantizedBytes.contains(type), "expected INT8 or UINT8, not ", type);
  return type == DType::Int8 ? 0x80 : 0;
}

ByteWeights::ByteWeights(Isa isa, int64_t count, int64_t n, int64_t quads, int64_t run_length)
    : n_(n),
      quads_(quads),
      run_length_(run_length),
      width_(OL_SIMD(isa, byte_panel_width)()),
      panels_(ceil_div(n, width_)),
      words_(DType::UInt32, {count, panels_, quads, width_}),
      sums_(Tensor::zeros(DType::Int32, {count, panels_, width_})) {}

ByteWeights ByteWeights::from_rows(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                                   bool dot_products) {
  const int64_t count = b.dim(0), k = b.dim(1), n = b.dim(2);
  const uint8_t flip = unsigned_flip(b.dtype()) ^ 0x80;
  ByteWeights w(scope.isa(), count, n, ceil_div(k, 4), k);
  const int64_t panels = w.panels_, size = panels * w.quads_ * w.width_;
  scope.parallel_for(count * panels, k * w.width_ / 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin / panels; i * panels < end; ++i) {
      OL_SIMD(scope.isa(), pack_byte_rows)(
          b.raw<uint8_t>() + i * k * n, k, n, flip, std::max<int64_t>(0, begin - i * panels),
          std::min(panels, end - i * panels), w.words_.raw<uint32_t>() + i * size);
    }
  });
  w.survey(scope, b.dtype(), zeros, k, dot_products, true);
  return w;
}

ByteWeights ByteWeights::from_columns(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                                      bool dot_products, bool may_spill) {
  const int64_t count = b.dim(0), n = b.dim(1), runs = b.dim(2), length = b.dim(3);
  const uint32_t flips = (unsigned_flip(b.dtype()) ^ 0x80) * 0x01010101u;
  ByteWeights w(scope.isa(), count, n, runs * ceil_div(length, 4), length);
  const int64_t width = w.width_, size = w.quads_ * width;
  scope.parallel_for(count * w.panels_, size, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t first = panel % w.panels_ * width, columns = std::min(width, n - first);
      const uint8_t* source = b.raw<uint8_t>() + (panel / w.panels_ * n + first) * runs * length;
      uint32_t* target = w.words_.raw<uint32_t>() + panel * size;
      if (columns < width) std::fill_n(target, size, 0);
      for (int64_t run = 0; run < runs; ++run) {
        for (int64_t i = run * length, left = length; left > 0; i += 4, left -= 4) {
          for (int64_t j = 0; j < columns; ++j) {
            uint32_t quad = flips;
            const uint8_t* bytes = source + j * runs * length + i;
            left >= 4 ? std::memcpy(&quad, bytes, 4) : std::memcpy(&quad, bytes, left);
            target[j] = quad ^ flips;
          }
          target += width;
        }
      }
    }
  });
  w.survey(scope, b.dtype(), zeros, runs * length, dot_products, may_spill);
  return w;
}

ByteWeights ByteWeights::depthwise(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                                   bool dot_products) {
  const int64_t channels = b.dim(0), taps = b.dim(1), lanes = OL_SIMD(scope.isa(), word_lanes)();
  Tensor centred = scope.cast(b, DType::Int32).clone();
  int32_t* weights = centred.raw<int32_t>();
  for (int64_t i = 0; i < b.size(); ++i) weights[i] -= zeros.raw<int32_t>()[i / taps];
  const bool dots = dot_products && OL_SIMD(scope.isa(), has_byte_pairs)() &&
                    std::all_of(weights, weights + b.size(),
                                [](int32_t weight) { return weight >= -128 && weight < 128; });
  ByteWeights w(scope.isa(), 1, channels, dots ? taps : ceil_div(taps, 2), 1);
  w.method_ = dots ? ByteMethod::DepthwiseDot : ByteMethod::DepthwisePairs;
  std::memset(w.words_.raw(), 0, w.words_.bytes());
  // Each loop takes a group of channels at once, and has them in its own order of lanes.
  const int64_t group = dots ? lanes : 2 * lanes;
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t within = c % group;
    const int64_t lane = dots ? within % 4 * (lanes / 4) + within / 4
                              : within / 4 % 2 * lanes + within / 8 * 4 + within % 4;
    uint32_t* words = w.words_.raw<uint32_t>() + (c - within) * w.quads_ + lane;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const uint32_t weight = *weights++;
      words[(dots ? tap : tap / 2) * group] |=
          dots ? (weight & 0xff) << c % 4 * 8 : (weight & 0xffff) << tap % 2 * 16;
      w.sums_.raw<int32_t>()[c] += weight;
    }
  }
  return w;
}

void ByteWeights::survey(const NodeScope& scope, DType type, const Tensor& zeros, int64_t k,
                         bool dot_products, bool may_spill) {
  const int64_t count = words_.dim(0), panels = count * panels_;
  spill_starts_ = Tensor::zeros(DType::Int64, {panels + 1});
  int64_t* starts = spill_starts_.raw<int64_t>();
  scope.parallel_for(panels, quads_ * width_, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      starts[panel + 1] =
          OL_SIMD(scope.isa(), survey_panel)(words_.raw<uint32_t>() + panel * quads_ * width_,
                                             quads_, sums_.raw<int32_t>() + panel * width_);
    }
  });
  for (int64_t panel = 0; panel < panels; ++panel) starts[panel + 1] += starts[panel];

  const int32_t *given = zeros.data<int32_t>(), middle = type == DType::UInt8 ? 128 : 0;
  if (std::any_of(given, given + count * n_, [=](int32_t zero) { return zero != middle; })) {
    zeros_ = Tensor::zeros(DType::Int32, sums_.shape());
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0, at = i * panels_ * width_; j < n_; ++j, ++at) {
        zeros_.raw<int32_t>()[at] = given[i * n_ + j] - middle;
        sums_.raw<int32_t>()[at] -= k * zeros_.raw<int32_t>()[at];
      }
    }
  }
  if (!OL_SIMD(scope.isa(), has_byte_pairs)()) return;
  if (dot_products) {
    method_ = ByteMethod::Dot;
  } else if (may_spill && starts[panels] * kQuadsForEachSpill <= panels * quads_) {
    spill(scope);
  }
}

void ByteWeights::spill(const NodeScope& scope) {
  method_ = ByteMethod::Narrow;
  const int64_t panels = spill_starts_.size() - 1, *starts = spill_starts_.raw<int64_t>();
  spilt_quads_ = Tensor(DType::Int64, {starts[panels]});
  spilt_words_ = Tensor(DType::UInt32, {starts[panels], width_});
  for (int64_t panel = 0; panel < panels; ++panel) {
    if (starts[panel] == starts[panel + 1]) continue;
    OL_SIMD(scope.isa(), spill_panel)(words_.raw<uint32_t>() + panel * quads_ * width_, quads_,
                                      spilt_quads_.raw<int64_t>() + starts[panel],
                                      spilt_words_.raw<uint32_t>() + starts[panel] * width_);
  }
}

ByteMethod ByteWeights::method(int64_t rows) const {
  const bool is_too_few = method_ == ByteMethod::Pairs && rows < kFewestRowsForPairs;
  return is_too_few ? ByteMethod::Widening : method_;
}

PackedBytes ByteWeights::matrix(int64_t index) const {
  const int64_t panel = index * panels_, column = panel * width_;
  PackedBytes b{words_.raw<uint32_t>() + column * quads_,
                n_,
                quads_,
                sums_.raw<int32_t>() + column,
                zeros_.defined() ? zeros_.raw<int32_t>() + column : nullptr,
                {}};
  if (method_ != ByteMethod::Narrow) return b;
  b.spills = {spill_starts_.raw<int64_t>() + panel, spilt_quads_.raw<int64_t>(),
              spilt_words_.raw<uint32_t>()};
  return b;
}

}  // namespace onnx_light
