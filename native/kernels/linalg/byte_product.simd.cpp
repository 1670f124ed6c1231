#include "kernels/linalg/gemm_problem.h"
#include "kernels/linalg/multiply_add.h"
#include "kernels/reduction/lanes.h"

namespace onnx_light {
// Whether each byte plus `offset`, which wraps, is at most `limit`.
OL_SIMD_DECLARE(bool all_at_most(const uint8_t* bytes, int64_t count, uint8_t offset,
                                 uint8_t limit));
// Packs sixteen columns, or the `columns` that are left, into a panel of that `width`.
OL_SIMD_DECLARE(void pack_quads(const uint8_t* b, int64_t stride, int64_t rows, int64_t columns,
                                int64_t width, ByteQuad* target, int32_t* column_sums));
inline constexpr int64_t kQuadColumns = 16;
}  // namespace onnx_light

namespace onnx_light::OL_ISA {

bool all_at_most(const uint8_t* bytes, int64_t count, uint8_t offset, uint8_t limit) {
  constexpr int64_t kPiece = 4096;
  for (int64_t first = 0; first < count; first += kPiece) {
    uint8_t largest = 0;
    for (int64_t i = first; i < at_most(count, first + kPiece); ++i) {
      const uint8_t value = bytes[i] + offset;
      largest = value > largest ? value : largest;
    }
    if (largest > limit) return false;
  }
  return true;
}

void pack_quads(const uint8_t* b, int64_t stride, int64_t rows, int64_t columns, int64_t width,
                ByteQuad* target, int32_t* column_sums) {
  using Row = Vec<uint8_t, kQuadColumns>;
  using Pairs = Vec<uint16_t, 8>;
  const auto read = [=](int64_t k) {
    if (k >= rows || columns <= 0) return Row{};
    return columns >= kQuadColumns ? load<uint8_t, kQuadColumns>(b + k * stride)
                                   : load_partial<uint8_t, kQuadColumns>(b + k * stride, columns);
  };
  Vec<int32_t, 4> sums[4] = {};
  for (int64_t k = 0; k < rows; k += 4, target += width) {
    const Row r0 = read(k), r1 = read(k + 1), r2 = read(k + 2), r3 = read(k + 3);
    constexpr CountUp<kQuadColumns> bytes;
    const Row upper[] = {zip<0>(r0, r1, bytes), zip<1>(r0, r1, bytes)},
              lower[] = {zip<0>(r2, r3, bytes), zip<1>(r2, r3, bytes)};
    OL_UNROLL for (int i = 0; i < 4; ++i) {
      const Pairs x = bit_cast<Pairs>(upper[i / 2]), y = bit_cast<Pairs>(lower[i / 2]);
      const Pairs quads = i % 2 ? zip<1>(x, y, CountUp<8>()) : zip<0>(x, y, CountUp<8>());
      store(target + 4 * i, bit_cast<Vec<ByteQuad, 4>>(quads));
      const auto both =
          (bit_cast<Vec<int16_t, 8>>(quads << 8) >> 8) + (bit_cast<Vec<int16_t, 8>>(quads) >> 8);
      sums[i] += multiply_pairs(bit_cast<Vec<int32_t, 4>>(both), splat<int32_t, 4>(0x10001));
    }
  }
  __builtin_memcpy(column_sums, sums, sizeof sums);
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "kernels/linalg/byte_product.h"

namespace onnx_light {

int upper_bound_of(const NodeScope& scope, const Tensor& bytes) {
  return OL_SIMD(scope.isa(), all_at_most)(bytes.data<uint8_t>(), bytes.size(), 0, 127) ? 127 : 255;
}

#if defined(__x86_64__)
ByteWeights::ByteWeights(const NodeScope& scope, const Tensor& b, const Tensor& zeros,
                         int largest_a) {
  const Isa isa = scope.isa();
  const auto all_at_most = OL_SIMD(isa, all_at_most);
  if (isa == Isa::Baseline || b.dtype() != DType::Int8 || b.rank() != 2 || b.size() == 0 ||
      !all_at_most(zeros.raw<uint8_t>(), zeros.bytes(), 0, 0)) {
    return;
  }
  // Neither 2 * 127 * 128 nor 2 * 255 * 64 passes 32767.
  if (largest_a > 127 && !all_at_most(b.raw<uint8_t>(), b.size(), 64, 128)) return;

  const int64_t k = b.dim(0), n = b.dim(1), quads = ceil_div(k, 4),
                width = panel_width<ByteQuad>(isa);
  packed_ = Tensor(DType::UInt32, {round_up(n, width), quads});
  column_sums_ = Tensor(DType::Int32, {round_up(n, width)});
  scope.parallel_for(
      column_sums_.size() / kQuadColumns, k * kQuadColumns / 2, [&](int64_t begin, int64_t end) {
        for (int64_t j = begin * kQuadColumns; j < end * kQuadColumns; j += kQuadColumns) {
          OL_SIMD(isa, pack_quads)(b.raw<uint8_t>() + std::min(j, n), n, k, n - j, width,
                                   packed_.data<ByteQuad>() + j / width * width * quads + j % width,
                                   column_sums_.data<int32_t>() + j);
        }
      });
}

void ByteWeights::multiply(const NodeScope& scope, const MatMulShapes& s, const Tensor& a,
                           int32_t a_zero_point, int32_t* sums,
                           const SumsFinished* on_finished) const {
  const int64_t quads = packed_.dim(1);
  Tensor rows = a;
  if (s.k % 4 != 0 || reinterpret_cast<uintptr_t>(a.raw()) % 4 != 0) {
    rows = Tensor::zeros(DType::UInt8, {s.m, 4 * quads});
    for (int64_t i = 0; i < s.m; ++i)
      __builtin_memcpy(rows.raw() + i * 4 * quads, a.raw() + i * s.k, s.k);
  }
  Scratch<ByteQuad> corrections(s.n);
  for (int64_t j = 0; j < s.n; ++j) corrections[j] = -a_zero_point * column_sums_.raw<int32_t>()[j];
  const auto finish = [&](const Product<ByteQuad>&, const Block& block) {
    (*on_finished)(0, block);
  };
  const FunctionRef<void(const Product<ByteQuad>&, const Block&)> hook(finish);
  gemm<ByteQuad>(scope,
                 {.m = s.m,
                  .n = s.n,
                  .k = quads,
                  .a = {rows.raw<ByteQuad>(), quads},
                  .b = packed_matrix(packed_.data<ByteQuad>(), quads),
                  .c = reinterpret_cast<ByteQuad*>(sums),
                  .c_stride = s.n,
                  .epilogue = {.column_bias = corrections.data()},
                  .on_finished = on_finished ? &hook : nullptr},
                 GemmTuning::of(scope));
}
#else
ByteWeights::ByteWeights(const NodeScope&, const Tensor&, const Tensor&, int) {}
void ByteWeights::multiply(const NodeScope& scope, const MatMulShapes&, const Tensor&, int32_t,
                           int32_t*, const SumsFinished*) const {
  unsupported("no product of bytes for ", isa_name(scope.isa()));
}
#endif

}  // namespace onnx_light
#endif
