// Scan, and its first version, in which every tensor has a batch axis.
#include "kernels/control/body.h"
#include "kernels/shape/arguments.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

// The inputs are states and then sequences; the outputs are states and then results.
struct Counts {
  Counts(const Context& ctx, int first_input) {
    const int64_t inputs = ctx.input_count() - first_input;
    const int64_t scanned = ctx.node().get_int("num_scan_inputs");
    OL_CHECK(scanned >= 1 && scanned <= inputs && inputs - scanned <= ctx.output_count(),
             "num_scan_inputs of ", scanned, " does not suit ", inputs, " inputs and ",
             ctx.output_count(), " outputs");
    sequences = scanned;
    states = inputs - scanned;
    results = ctx.output_count() - states;
  }

  int states, sequences, results;
};

// One value for each of `count` tensors; zeros by default.
Shape list_attribute(const Context& ctx, std::string_view name, int count) {
  const Shape& values = ctx.node().get_ints(name);
  if (values.empty()) return Shape::filled(count, 0);
  OL_CHECK(values.size() == count, name, " must have ", count, " entries, not ", values);
  return values;
}

Tensor entry(const Tensor& tensor, int64_t index) {
  const Shape shape = tensor.shape().slice(1, tensor.rank());
  return tensor.view(index * shape.product(), shape);
}

// Takes the states from the body's inputs, and leaves them there. Sequences run along axis 0.
void iterate(const Context& ctx, Body& body, const Counts& counts, int64_t length,
             FunctionRef<Tensor(int)> sequence, const Shape& read_backwards,
             const Shape& write_backwards, Stacks& results) {
  for (int64_t step = 0; step < length; ++step) {
    const auto place = [&](bool backwards) { return backwards ? length - 1 - step : step; };
    for (int i = 0; i < counts.sequences; ++i) {
      body.inputs[counts.states + i] = entry(sequence(i), place(read_backwards[i]));
    }
    body.call();
    for (int i = 0; i < counts.states; ++i) body.inputs[i] = std::move(body.outputs[i]);
    for (int i = 0; i < counts.results; ++i) {
      const Value result = std::move(body.outputs[counts.states + i]);
      results[i].put(ctx, place(write_backwards[i]), result.tensor(), length);
    }
  }
}

void run_scan(Context& ctx) {
  const Counts counts(ctx, 0);
  Body body(ctx, "body", ctx.input_count(), ctx.output_count());
  const Shape input_axes = list_attribute(ctx, "scan_input_axes", counts.sequences);
  const Shape output_axes = list_attribute(ctx, "scan_output_axes", counts.results);
  PooledArray<Tensor> sequences(counts.sequences);
  for (int i = 0; i < counts.sequences; ++i) {
    const Tensor& x = ctx.input(counts.states + i);
    sequences[i] = move_axis(ctx, x, normalize_axis(input_axes[i], x.rank()), 0);
    OL_CHECK(sequences[i].dim(0) == sequences[0].dim(0), "scan inputs have lengths ",
             sequences[0].dim(0), " and ", sequences[i].dim(0));
  }
  const int64_t length = sequences[0].dim(0);
  for (int i = 0; i < counts.states; ++i) body.inputs[i] = ctx.take_input(i);

  Stacks results(counts.results);
  iterate(
      ctx, body, counts, length, [&](int i) { return sequences[i]; },
      list_attribute(ctx, "scan_input_directions", counts.sequences),
      list_attribute(ctx, "scan_output_directions", counts.results), results);
  for (int i = 0; i < counts.states; ++i) ctx.set_output(i, std::move(body.inputs[i]));
  for (int i = 0; i < counts.results; ++i) {
    const Tensor y = results[i].finish(length, output_type(body.graph(), counts.states + i));
    ctx.set_output(counts.states + i,
                   move_axis(ctx, y, 0, normalize_axis(output_axes[i], y.rank())));
  }
}

// `tensor` with zeros after it, up to `length` along axis 0.
Tensor padded_to(const Tensor& tensor, int64_t length) {
  Shape shape = tensor.shape();
  if (shape[0] == length) return tensor;
  shape[0] = length;
  Tensor padded = Tensor::zeros(tensor.dtype(), shape);
  copy_elements(tensor.dtype(), tensor.raw(), padded.raw(), tensor.size());
  return padded;
}

// Returns the length of each sequence of the batch.
Shape check_batch(const Context& ctx, const Counts& counts) {
  const Shape leading = ctx.input(1 + counts.states).shape().slice(0, 2);
  for (int i = 0; i < counts.states + counts.sequences; ++i) {
    const Shape& shape = ctx.input(1 + i).shape();
    const int64_t shared = i < counts.states ? 1 : 2;
    OL_CHECK(shape.slice(0, shared) == leading.slice(0, shared), "an input of shape ", shape,
             " does not suit a batch of shape ", leading);
  }
  if (leading[0] == 0) unsupported("an empty batch");
  const Shape lengths =
      ctx.has_input(0) ? ctx.input(0).to_ints() : Shape::filled(leading[0], leading[1]);
  bool fit = lengths.size() == leading[0];
  for (int64_t length : lengths) fit &= length >= 0 && length <= leading[1];
  OL_CHECK(fit, "sequence_lens ", lengths, " do not suit a batch of shape ", leading);
  return lengths;
}

void run_batched_scan(Context& ctx) {
  const Counts counts(ctx, 1);
  Body body(ctx, "body", ctx.input_count() - 1, ctx.output_count());
  const Shape lengths = check_batch(ctx, counts);
  const int64_t batch = lengths.size(), longest = ctx.input(1 + counts.states).dim(1);
  Stacks outputs(ctx.output_count());
  for (int64_t row = 0; row < batch; ++row) {
    for (int i = 0; i < counts.states; ++i) body.inputs[i] = entry(ctx.input(1 + i), row);
    Stacks results(counts.results);
    iterate(
        ctx, body, counts, lengths[row],
        [&](int i) { return entry(ctx.input(1 + counts.states + i), row); },
        list_attribute(ctx, "directions", counts.sequences), Shape::filled(counts.results, 0),
        results);
    for (int i = 0; i < counts.states; ++i)
      outputs[i].put(ctx, row, body.inputs[i].tensor(), batch);
    for (int i = 0; i < counts.results; ++i) {
      const Tensor y =
          results[i].finish(lengths[row], output_type(body.graph(), counts.states + i));
      outputs[counts.states + i].put(ctx, row, padded_to(y, longest), batch);
    }
  }
  for (int i = 0; i < ctx.output_count(); ++i) ctx.set_output(i, outputs[i].finish(batch, {}));
}

OL_REGISTER(
    KernelDef("Scan", 8, 8).keyed_by_input(1).types(kAllTypes).parallel().run(run_batched_scan));
OL_REGISTER(KernelDef("Scan", 9).types(kAllTypes).parallel().run(run_scan));

}  // namespace
}  // namespace onnx_light
