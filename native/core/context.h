// What a kernel sees: Setup once, when the plan is made, and Context on every run.
#pragma once

#include "core/function_ref.h"
#include "core/isa.h"
#include "core/node.h"
#include "core/value.h"

namespace onnx_light {

struct Step;
struct Subgraph;
struct Environment;

// What is certain of a value before any run. It follows from the inputs' declarations, which every
// feed is checked against; the shapes that a model declares for other values play no part.
struct StaticType {
  DType element_type = DType::Undefined;
  bool has_shape = false;
  Shape shape;  // Negative for a size that is not known; kernels see -1.
};

int input_count(const Subgraph& graph);
int output_count(const Subgraph& graph);
const StaticType& output_type(const Subgraph& graph, int index);  // As declared, so unchecked.

class NodeScope {
 public:
  const Node& node() const;
  int opset() const;
  Isa isa() const;
  int threads() const;

  // The counts include omitted ones. Any index may be asked about.
  int input_count() const;
  int output_count() const;
  bool has_input(int index) const;
  bool has_output(int index) const;

  // The type that keys this kernel and its tuning values, before any widening.
  DType key_type() const { return key_type_; }
  int64_t tuning(std::string_view parameter) const;
  const Subgraph& subgraph(std::string_view attribute) const;

  // Calls body(begin, end) on pieces of [0, count), where one item stands for `elements_each`
  // elements. Below `parallel.minimum_elements` in all, it is one piece on the calling thread.
  // Items of one element are split at multiples of 64, so that threads share no cache line.
  void parallel_for(int64_t count, FunctionRef<void(int64_t, int64_t)> body) const;
  void parallel_for(int64_t count, int64_t elements_each,
                    FunctionRef<void(int64_t, int64_t)> body) const;
  // Calls body(task, worker) for each task, with no threshold. `worker` is below threads() and
  // no two threads have the same, so it can index scratch memory.
  void parallel_tasks(int64_t tasks, FunctionRef<void(int64_t, int)> body) const;
  // Adds to the plan's `tiles` counter, by which tests see a tuning parameter take effect.
  void count_tiles(int64_t count) const;

  // Converted as Cast does by default; the tensor itself if it already has that type.
  Tensor cast(const Tensor& tensor, DType type) const;
  // copy_elements, in parallel when it is large.
  void copy(DType type, const void* source, void* target, int64_t count) const;

 protected:
  NodeScope(const Environment& environment, const Step& step, DType key_type)
      : environment_(environment), step_(step), key_type_(key_type) {}

  const Environment& environment_;
  const Step& step_;
  DType key_type_;
};

class Setup : public NodeScope {
 public:
  Setup(const Environment& environment, Step& step);

  // The input's value if it is the same tensor on every run; otherwise null.
  const Tensor* constant(int index) const;
  // The kernel has made its own form of this constant and will not read the input. Its memory is
  // freed unless another node needs it. Call it last: the pointer from constant() dies with it.
  void drop_constant(int index);
  const StaticType& input_type(int index) const;
  const StaticType& output_type(int index) const;

 private:
  Step& editable_step_;
};

class Context : public NodeScope {
 public:
  Context(const Environment& environment, const Step& step, DType key_type, Value* frame,
          Value* widened_inputs);

  const Tensor& input(int index) const;           // Raises if it is omitted or not a tensor.
  const Tensor* optional_input(int index) const;  // Null if it is omitted.
  const Value& input_value(int index) const;      // Of any kind; none if it is omitted.
  // Moves the input out if this is its last use, and shares it otherwise.
  Value take_input(int index);

  // Allocates an output, uninitialised. One that is omitted by an empty name is discarded.
  Tensor& output(int index, DType type, const Shape& shape);
  // The same, but over the memory of one of `inputs` if that has as many elements of this size and
  // nothing needs it afterwards. The kernel must read each element before it writes that position.
  Tensor& output_in_place(int index, DType type, const Shape& shape,
                          std::initializer_list<int> inputs = {0});
  // For views, sequences, and tensors that are already made.
  void set_output(int index, Value value);

  // Runs a subgraph, which sees the values of enclosing graphs. It consumes `inputs`, and resizes
  // `outputs`; reuse both vectors between iterations. Not for use inside parallel tasks.
  void call(const Subgraph& graph, std::vector<Value>& inputs, std::vector<Value>& outputs);

 private:
  Value* expiring_input(int index) const;
  Value& output_slot(int index);

  Value* frame_;
  Value* widened_inputs_;
};

// A kernel with state: attributes parsed once, packed weights. Its constructor takes a Setup&.
// Several threads may call run at once.
class Kernel {
 public:
  virtual ~Kernel();
  virtual void run(Context& ctx) const = 0;
};

}  // namespace onnx_light
