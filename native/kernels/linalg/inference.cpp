// The types and shapes of matrix products, attention among them.
#include "kernels/linalg/inference.h"

#include <algorithm>

#include "kernels/linalg/dense.h"
#include "kernels/shape/reshape.h"

namespace onnx_light {

std::optional<Shape> product_shape(const Inference& f, int a_index, int b_index) {
  if (!f.has_shape(a_index) || !f.has_shape(b_index)) return {};
  const Shape &a = f.shape(a_index), &b = f.shape(b_index);
  if (a.empty() || b.empty()) return {};
  const auto batch = [](const Shape& s) { return s.slice(0, std::max<int64_t>(s.size() - 2, 0)); };
  Shape shape = f.broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

namespace {

void product(Inference& f, DType type, int b_index = 1) {
  f.set_type(0, type);
  if (const auto shape = product_shape(f, 0, b_index)) f.set_shape(0, *shape);
}

void dense_layer(Inference& f) {
  f.set_type(0, f.type(0));
  if (f.shape(dense::kA).empty() || f.shape(dense::kB).size() != 2) return;
  Shape shape = f.shape(dense::kA);
  shape.back() = f.shape(dense::kB)[!f.node.get_int("transB", 0)];
  if (f.has_input(dense::kShape)) {
    const std::optional<Shape> target = f.entries(dense::kShape);
    const auto is_open = [](int64_t size) { return size < 0; };
    if (!target || !std::ranges::all_of(*target, is_number) || std::ranges::any_of(shape, is_open))
      return;
    shape = reshaped_shape(f.node, shape, *target);
  }
  f.set_shape(
      0, f.has_input(dense::kResidual) ? f.broadcast(shape, f.shape(dense::kResidual)) : shape);
}

void fused_product(Inference& f) {
  f.set_type(0, f.type(0));
  const Shape &a = f.shape(0), &b = f.shape(1);
  if (a.size() < 2 || b.size() < 2 || f.node.get_int("transBatchA", 0) ||
      f.node.get_int("transBatchB", 0))
    return;
  Shape shape = f.broadcast(a.slice(0, a.size() - 2), b.slice(0, b.size() - 2));
  shape.push_back(a[a.size() - (f.node.get_int("transA", 0) ? 1 : 2)]);
  shape.push_back(b[b.size() - (f.node.get_int("transB", 0) ? 2 : 1)]);
  f.set_shape(0, shape);
}

void gemm(Inference& f, DType type, int b_index) {
  f.set_type(0, type);
  const auto is_matrix = [&](int index) {
    return f.has_shape(index) && f.shape(index).size() == 2;
  };
  if (!is_matrix(0) || !is_matrix(b_index)) return;
  f.set_shape(0, {f.shape(0)[f.node.get_int("transA", 0) != 0],
                  f.shape(b_index)[f.node.get_int("transB", 0) == 0]});
}

void with_last_size(Inference& f, DType type, int64_t size) {
  f.set_type(0, type);
  if (!f.has_shape(0) || f.shape(0).empty()) return;
  Shape shape = f.shape(0);
  shape.back() = std::max<int64_t>(size, -1);
  f.set_shape(0, shape);
}

void first_type(Inference& f) { f.set_type(0, f.type(0)); }

void attention(Inference& f, DType type) {
  for (int output : {0, 1, 2}) f.set_type(output, type);
  if (f.has_shape(0) && f.shape(0).size() == 3) with_last_size(f, type, -1);
}

void group_query_attention(Inference& f) {
  attention(f, f.type(0));
  if (f.node.get_string("k_quant_type", "NONE") == "NONE" &&
      f.node.get_string("v_quant_type", "NONE") == "NONE") {
    return;
  }
  const DType codes = f.node.get_int("kv_cache_bit_width", 0) == 8 ? DType::Int8 : DType::UInt8;
  f.set_type(1, codes), f.set_type(2, codes);
}

OL_INFER("", "MatMul", [](Inference& f) { product(f, f.type(0)); });
OL_INFER("", "MatMulInteger", [](Inference& f) { product(f, DType::Int32); });
OL_INFER("", "QLinearMatMul", [](Inference& f) { product(f, f.type(7), 3); });
OL_INFER("", "Gemm", [](Inference& f) { gemm(f, f.type(0), 1); });
OL_INFER("", "Attention Det Einsum GRU LSTM RNN", first_type);
OL_INFER(kInternalDomain, "Gemm MatMul", dense_layer);

OL_INFER("com.microsoft", "CDist", first_type);
OL_INFER("com.microsoft", "FusedMatMul TransposeMatMul", fused_product);
OL_INFER("com.microsoft", "FusedGemm", [](Inference& f) { gemm(f, f.type(0), 1); });
OL_INFER("com.microsoft", "QGemm",
         [](Inference& f) { gemm(f, f.has_input(7) ? f.type(8) : DType::Float, 3); });
OL_INFER("com.microsoft", "DynamicQuantizeMatMul", [](Inference& f) { product(f, f.type(0)); });
OL_INFER("com.microsoft", "MatMulIntegerToFloat", [](Inference& f) { product(f, f.type(2)); });
OL_INFER("com.microsoft", "MatMulNBits MatMulBnb4",
         [](Inference& f) { with_last_size(f, f.type(0), f.node.get_int("N")); });
OL_INFER("com.microsoft", "GatherBlockQuantized", [](Inference& f) { f.set_type(0, f.type(2)); });
OL_INFER("com.microsoft", "GroupQueryAttention", group_query_attention);
OL_INFER("com.microsoft", "Attention MultiHeadAttention",
         [](Inference& f) { attention(f, f.type(0)); });
OL_INFER("com.microsoft", "QAttention", [](Inference& f) { attention(f, f.type(2)); });

}  // namespace
}  // namespace onnx_light
