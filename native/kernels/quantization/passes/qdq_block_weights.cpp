// MatMul by weights that DequantizeLinear makes from blocks of codes becomes MatMulNBits, so that
// they stay narrow in memory. The activations stay floats.
#include <bit>

#include "kernels/quantization/passes/codes_in_graph.h"

namespace onnx_light {
namespace {

// Each column of a matrix becomes a row of `bytes`, with unsigned values of `bits` each.
Tensor pack_columns(const Tensor& values, int bits, int64_t bytes) {
  const int64_t rows = values.dim(0), columns = values.dim(1);
  const bool is_signed = (DType::Int2 | DType::Int4 | DType::Int8).contains(values.dtype());
  const int flip = is_signed << (bits - 1), mask = (1 << bits) - 1;
  constexpr int64_t kColumnsAtOnce = 64;
  Tensor packed = Tensor::zeros(DType::UInt8, {columns, bytes});
  for (int64_t first = 0; first < columns; first += kColumnsAtOnce) {
    for (int64_t i = 0; i < rows; ++i) {
      const uint8_t* row = values.raw<uint8_t>() + i * columns;
      uint8_t* target = packed.raw<uint8_t>() + i * bits / 8;
      for (int64_t j = first; j < std::min(columns, first + kColumnsAtOnce); ++j) {
        target[j * bytes] |= ((row[j] ^ flip) & mask) << (i * bits % 8);
      }
    }
  }
  return packed;
}

Tensor transposed(const Tensor& matrix) {
  const int64_t rows = matrix.dim(0), columns = matrix.dim(1);
  Tensor result(matrix.dtype(), {columns, rows});
  dispatch_by_size(matrix.dtype(), [&]<class T>() {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        result.raw<T>()[j * rows + i] = matrix.raw<T>()[i * columns + j];
      }
    }
  });
  return result;
}

void keep_weights_in_blocks(GraphEditor& graph) {
  for (Node* matmul : graph.nodes("MatMul")) {
    Node* node = graph.producer(matmul->input(1));
    if (!is_dequantize(node)) continue;
    const Tensor codes = graph.constant(node->input(0)), scales = graph.constant(node->input(1));
    const int64_t block = node->get_int("block_size", 0), axis = node->get_int("axis", 1);
    if (!(kTinyIntegers | kQuantizedBytes).contains(codes.dtype()) || codes.rank() != 2 ||
        codes.size() == 0 || (axis != 0 && axis != -2) || block < 16 || block > 1024 ||
        !std::has_single_bit<uint64_t>(block)) {
      continue;
    }
    const int64_t k = codes.dim(0), n = codes.dim(1), blocks = ceil_div(k, block);
    const Tensor zeros = node->input(2) == kOmitted ? Tensor::zeros(codes.dtype(), {blocks, n})
                                                    : graph.constant(node->input(2));
    if (scales.shape() != Shape{blocks, n} || zeros.shape() != scales.shape() ||
        zeros.dtype() != codes.dtype() ||
        !(DType::Float | DType::Float16).contains(scales.dtype()) ||
        graph.element_type(node->output(0)) != scales.dtype()) {
      continue;
    }
    const int bits = bit_width(codes.dtype());
    Node fused = make_contrib_node(
        "MatMulNBits",
        {matmul->input(0), graph.add_constant(pack_columns(codes, bits, blocks * block * bits / 8)),
         graph.add_constant(transposed(scales)),
         graph.add_constant(pack_columns(zeros, bits, ceil_div(blocks * bits, 8)))});
    fused.set_int("K", k), fused.set_int("N", n);
    fused.set_int("bits", bits), fused.set_int("block_size", block);
    graph.replace({node, matmul}, std::move(fused));
  }
}

OL_REGISTER_PASS("qdq_block_weights", Stage::Quantize, keep_weights_in_blocks);

}  // namespace
}  // namespace onnx_light
