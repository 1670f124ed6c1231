#include "kernels/quantization/byte_product.h"

#include <algorithm>
#include <cstring>

#include "kernels/linalg/gemm.h"

namespace onnx_light {
namespace {

constexpr double kWorkPerTask = 1 << 20;  // Multiply-adds: a few microseconds.
// Finishing a sum, or fetching a weight, takes as long as this many multiply-adds.
constexpr int64_t kWorkPerElement = 32, kWorkPerWeight = 4;
constexpr int64_t kTasksPerThread = 4;

// Unsigned, as wide as the method wants, and safe to read a little past.
Tensor stage(const NodeScope& scope, const ByteRows& a, const ByteWeights& b, ByteMethod method) {
  const uint8_t flip = unsigned_flip(a.values.dtype());
  const bool widens = method == ByteMethod::Pairs;
  const bool overreads = is_depthwise(method) || b.run_length() % 4 != 0;
  if (!flip && !widens && (!overreads || a.slack >= kByteSlack)) return a.values;
  Tensor staged(widens ? DType::Int16 : DType::UInt8, {a.values.size() + kByteSlack});
  const int64_t size = staged.item_size();
  scope.parallel_for(a.values.size(), [&](int64_t begin, int64_t end) {
    OL_SIMD(scope.isa(), stage_bytes)(a.values.raw<uint8_t>() + begin, end - begin, flip, widens,
                                      staged.raw() + begin * size);
  });
  return staged;
}

Tensor quad_offsets(const Tensor& runs, const ByteWeights& b, ByteMethod method) {
  const int64_t quads = ceil_div(b.run_length(), 4), *run = runs.data<int64_t>();
  // Where they are taken in pairs, the odd one out gets a partner whose weight is zero.
  Tensor offsets(DType::Int64, {runs.size() * quads + (method == ByteMethod::DepthwisePairs)});
  int64_t* out = offsets.raw<int64_t>();
  for (int64_t r = 0; r < runs.size(); ++r) {
    for (int64_t q = 0; q < quads; ++q) *out++ = run[r] + 4 * q;
  }
  if (method == ByteMethod::DepthwisePairs) *out = run[0];
  return offsets;
}

Tensor row_sums(const NodeScope& scope, const ByteRows& a, int64_t length, int64_t count,
                FunctionRef<ByteItem(int64_t)> locate) {
  const int64_t m = a.rows.size(), runs = a.runs.size();
  const uint8_t flip = unsigned_flip(a.values.dtype());
  Tensor sums(DType::Int32, {count, m});
  scope.parallel_for(sums.size(), runs * length / 4 + 8, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin / m, i = begin; i < end; ++item) {
      const uint8_t* first = a.values.raw<uint8_t>() + locate(item).a;
      for (; i < std::min(end, (item + 1) * m); ++i) {
        const uint8_t* row = first + a.rows.raw<int64_t>()[i - item * m];
        int32_t sum = 0;
        for (int64_t r = 0; r < runs; ++r) {
          sum += OL_SIMD(scope.isa(), sum_bytes)(row + a.runs.raw<int64_t>()[r], length, flip);
        }
        sums.raw<int32_t>()[i] = sum;
      }
    }
  });
  return sums;
}

// Each product is cut into bands of rows and strips of whole panels.
struct Partition {
  Partition(const NodeScope& scope, const GemmTuning& tuning, int64_t count, int64_t m, int64_t n,
            int64_t k)
      : width(OL_SIMD(scope.isa(), byte_panel_width)()), panels(ceil_div(n, width)) {
    // A strip stays in the second-level cache. It has as many bytes as a block of floats would.
    const double columns = 4.0 * tuning.tile_n * tuning.tile_k / std::max<int64_t>(k, 1);
    strips = ceil_div(panels, std::clamp<double>(columns / width, 1, panels));
    bands = ceil_div(m, tuning.tile_m);
    const double work = 1.0 * count * (m + kWorkPerWeight) * n * (k + kWorkPerElement);
    const int64_t threads = std::min<double>(scope.threads(), work / kWorkPerTask);
    if (threads < 2) return;
    const int64_t wanted = std::min<double>(kTasksPerThread * threads, work / kWorkPerTask / 2);
    const int64_t parts = ceil_div(round_up(std::max(wanted, threads), threads), count);
    // Threads share the smaller operand, and each keeps its part of the larger.
    by_rows = m >= n || panels < threads || (panels % threads && panels < 4 * threads && m >= 24);
    if (by_rows) {
      bands = std::max(bands, std::min(parts, std::max(threads, m / 48)));
      bands = std::min(round_up(bands, std::min(parts, threads)), m);
    } else {
      strips = std::min(round_up(std::max(strips, parts), std::min(parts, threads)), panels);
    }
    is_parallel = count * bands * strips >= tuning.minimum_tasks;
  }

  int64_t width, panels, bands, strips;
  bool by_rows = false, is_parallel = false;
};

template <class T>
void advance(const T*& pointer, int64_t by) {
  if (pointer) pointer += by;
}

}  // namespace

Tensor multiples(int64_t count, int64_t step) {
  Tensor result(DType::Int64, {count});
  for (int64_t i = 0; i < count; ++i) result.raw<int64_t>()[i] = i * step;
  return result;
}

void multiply_bytes(const NodeScope& scope, const ByteRows& a, const ByteWeights& b,
                    const ByteResult& result, int64_t count, FunctionRef<ByteItem(int64_t)> locate,
                    const int32_t* row_zeros) {
  const int64_t m = a.rows.size(), n = b.columns();
  if (count == 0 || m == 0 || n == 0) return;
  const GemmTuning tuning = GemmTuning::of(scope);
  const ByteMethod method = b.method(m);
  const Tensor values = stage(scope, a, b, method), offsets = quad_offsets(a.runs, b, method);
  const Tensor sums =
      b.has_zero_points() ? row_sums(scope, a, b.run_length(), count, locate) : Tensor();
  const Partition p(scope, tuning, count, m, n, a.runs.size() * b.run_length());
  const int64_t tiles = p.bands * p.strips, size = item_size(result.type);
  const auto run_task = [&](int64_t task, int) {
    const ByteItem item = locate(task / tiles);
    ByteProduct product{method,
                        values.raw() + item.a * values.item_size(),
                        a.rows.raw<int64_t>(),
                        offsets.raw<int64_t>(),
                        a.zero_point + unsigned_flip(a.values.dtype()),
                        row_zeros,
                        sums.raw<int32_t>(),
                        b.matrix(item.matrix),
                        result,
                        ceil_div(tuning.tile_k, 4)};
    ByteResult& r = product.result;
    advance(product.row_zeros, item.row), advance(r.row_scales, item.row);
    advance(product.row_sums, task / tiles * m);
    advance(r.bias, item.bias), advance(r.column_scales, item.matrix * n);
    advance(r.real_bias, item.bias);
    r.data = static_cast<char*>(r.data) + item.y * size;
    if (r.addend) r.addend = static_cast<const char*>(r.addend) + item.y * size;

    const int64_t tile = task % tiles, band = p.by_rows ? tile / p.strips : tile % p.bands,
                  strip = p.by_rows ? tile % p.strips : tile / p.bands;
    const int64_t row = m * band / p.bands, column = p.panels * strip / p.strips * p.width;
    OL_SIMD(scope.isa(), multiply_bytes)(
        product, {row, m * (band + 1) / p.bands - row, column,
                  std::min(n, p.panels * (strip + 1) / p.strips * p.width) - column});
  };
  scope.count_tiles(count * tiles);
  run_tasks(scope, p.is_parallel, count * tiles, run_task);
}

}  // namespace onnx_light
