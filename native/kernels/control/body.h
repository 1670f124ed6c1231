// What If, Loop, Scan and SequenceMap share: calling a subgraph, and stacking what it returns.
#pragma once

#include <new>

#include "core/kernel.h"

namespace onnx_light {

// A subgraph with its lists of arguments and results. The lists are recycled from run to run.
class Body {
 public:
  // Raises unless the subgraph has these numbers of inputs, and at least so many outputs.
  Body(Context& ctx, std::string_view attribute, int input_count, int output_count);
  Body(const Body&) = delete;
  ~Body();

  // Consumes the inputs.
  void call() { ctx_.call(graph_, inputs, outputs); }
  const Subgraph& graph() const { return graph_; }

  std::vector<Value> inputs, outputs;

 private:
  Context& ctx_;
  const Subgraph& graph_;
};

// Tensors of one type and shape, collected along a new first axis.
class Stack {
 public:
  // Room for `expected` tensors is made at once; beyond that it doubles.
  void put(const NodeScope& scope, int64_t index, const Tensor& tensor, int64_t expected);
  // The first `count`. With none put, the shape of one is `declared`, with 0 for what is unknown.
  Tensor finish(int64_t count, const StaticType& declared) const;

 private:
  Tensor storage_;
  Shape shape_;
};

// Default-constructed objects, in memory from the pool.
template <class T>
class PooledArray {
 public:
  explicit PooledArray(int count) : count_(count), items_(count) {
    for (int i = 0; i < count_; ++i) new (&items_[i]) T();
  }
  PooledArray(const PooledArray&) = delete;
  ~PooledArray() {
    for (int i = 0; i < count_; ++i) items_[i].~T();
  }
  T& operator[](int index) { return items_[index]; }

 private:
  int count_;
  Scratch<T> items_;
};

using Stacks = PooledArray<Stack>;

}  // namespace onnx_light
