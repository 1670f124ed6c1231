// Ends a matrix product in an activation.
#pragma once

#include "kernels/elementwise/activation.h"
#include "kernels/linalg/gemm_problem.h"

namespace onnx_light {

// It changes the product, which it must outlive. Only a FLOAT product takes an activation.
template <class T>
class Activated {
 public:
  Activated(const Activation& activation, Product<T>& product) : activation_(activation) {
    if (activation.clamps) {
      Epilogue<T>& e = product.epilogue;
      e.clamps = true, e.minimum = activation.minimum, e.maximum = activation.maximum;
    } else if (activation) {
      product.on_finished = &callback_;
    }
  }
  Activated(const Activated&) = delete;

  void operator()(const Product<T>& p, const Block& block) const {
    if constexpr (std::is_same_v<T, float>) {
      for (int64_t i = block.row; i < block.row + block.rows; ++i) {
        activation_.apply(p.c + i * p.c_stride + block.column, block.columns);
      }
    }
  }

 private:
  const Activation& activation_;
  const FunctionRef<void(const Product<T>&, const Block&)> callback_{*this};
};

}  // namespace onnx_light
