#include "kernels/linalg/operands.h"

#include "core/convert.h"

namespace onnx_light {
namespace {

// Fewer columns than this would leave most of a panel empty.
constexpr int64_t kFewestPackedColumns = 5;

Shape leading_dimensions(const Shape& shape) {
  return shape.slice(0, std::max<int64_t>(0, shape.size() - 2));
}

}  // namespace

KernelDef with_product_types(KernelDef definition, TypeSet integers) {
  return with_gemm_tuning(definition)
      .types(kFloats | integers)
      .widen(kHalves, DType::Float)
      .widen(integers, DType::Int64)
      .default_for(DType::Double | integers, "algorithm.tile_n", GemmTuning().tile_n / 2);
}

DType computing_type(DType type) {
  return kHalves.contains(type) ? DType::Float : kIntegers.contains(type) ? DType::Int64 : type;
}

MatMulShapes::MatMulShapes(const Shape& a, const Shape& b) {
  OL_CHECK(!a.empty() && !b.empty(), "a scalar is no matrix: the shapes are ", a, " and ", b);
  m = a.size() > 1 ? a[a.size() - 2] : 1;
  n = b.size() > 1 ? b.back() : 1;
  k = a.back();
  OL_CHECK(k == b[b.size() > 1 ? b.size() - 2 : 0], "the inner dimensions of ", a, " and ", b,
           " differ");
  const Shape a_batch = leading_dimensions(a), b_batch = leading_dimensions(b);
  result = batch = broadcast_shapes(a_batch, b_batch);
  a_strides = broadcast_strides(a_batch, batch);
  b_strides = broadcast_strides(b_batch, batch);
  count = batch.product();
  b_count = b_batch.product();
  if (a.size() > 1) result.push_back(m);
  if (b.size() > 1) result.push_back(n);
}

void MatMulShapes::merge_rows() {
  if (b_count != 1) return;
  m = checked_mul(m, count), count = 1;
  batch = {};
}

int64_t offset_of_item(int64_t item, const Shape& batch, const Shape& strides) {
  int64_t total = 0;
  for (int64_t axis = batch.size() - 1; axis >= 0 && item > 0; item /= batch[axis--]) {
    total += item % batch[axis] * strides[axis];
  }
  return total;
}

bool Weights::packs(const Tensor& constant, bool transposed) {
  return constant.rank() >= 2 && constant.size() > 0 && kNumbers.contains(constant.dtype()) &&
         constant.dim(transposed ? -2 : -1) >= kFewestPackedColumns;
}

Weights::Weights(Setup& setup, int index, bool transposed)
    : index_(index), transposed_(transposed) {
  const Tensor* constant = setup.constant(index);
  if (!constant || !packs(*constant, transposed)) return;
  const int64_t k = constant->dim(transposed ? -1 : -2), n = constant->dim(transposed ? -2 : -1);
  shape_ = constant->shape();
  const DType type = constant->dtype(), wide = computing_type(type);
  // A kernel that widens its inputs gets this one widened too.
  const bool was_half =
      type == DType::Float16 || (type == DType::Float && setup.key_type() == DType::Float16);
  const DType stored = was_half ? DType::Float16 : wide;
  const bool is_as_stored = type == wide && stored == wide;
  const Isa isa = setup.isa();
  dispatch_product(wide, [&]<class T>() {
    const int64_t count = constant->size() / (k * n), width = panel_width<T>(isa);
    packed_ = Tensor(stored, {count, packed_b_size<T>(isa, k, n)});
    const int64_t size = packed_.dim(1), item = constant->item_size();
    // Other types go through the product's own a panel at a time, so they never exist widened.
    Scratch<T> source(is_as_stored ? 0 : k * width), panel(is_as_stored ? 0 : k * width);
    for (int64_t i = 0; i < count; ++i) {
      if (is_as_stored) {
        const T* data = constant->data<T>() + i * k * n;
        pack_b(isa, transposed ? Matrix<T>{data, 1, k} : Matrix<T>{data, n, 1}, k, n,
               packed_.data<T>() + i * size);
        continue;
      }
      for (int64_t j = 0; j < n; j += width) {
        const int64_t columns = std::min(width, n - j);
        const char* first = constant->raw() + (i * k * n + j * (transposed ? k : 1)) * item;
        const int64_t runs = transposed ? 1 : k, length = k * columns / runs;
        for (int64_t run = 0; run < runs; ++run) {
          convert(type, first + run * n * item, wide, source.data() + run * length, length, isa);
        }
        const Matrix<T> part =
            transposed ? Matrix<T>{source.data(), 1, k} : Matrix<T>{source.data(), columns, 1};
        convert(wide, pack_b(isa, part, k, columns, panel.data()).data, packed_.dtype(),
                packed_.raw() + (i * size + j * k) * packed_.item_size(), k * width, isa);
      }
    }
  });
  setup.drop_constant(index);
}

const Shape& Weights::shape(const Context& ctx) const {
  return packed_.defined() ? shape_ : ctx.input(index_).shape();
}

}  // namespace onnx_light
