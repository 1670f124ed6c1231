// The operators on sequences. A sequence shares its tensors, so only the last two move any data.
#include "kernels/control/body.h"
#include "kernels/shape/arguments.h"
#include "kernels/shape/concat.h"

namespace onnx_light {
namespace {

// From [-length, length + beyond) to [0, length + beyond); the last one if the input is omitted.
int64_t read_position(const Context& ctx, int input, int64_t length, int64_t beyond) {
  const int64_t position = ctx.has_input(input) ? ctx.input(input).to_int() : length + beyond - 1;
  OL_CHECK(position >= -length && position < length + beyond, "position ", position,
           " is out of range for a sequence of length ", length);
  return position < 0 ? position + length : position;
}

void insert_at(Value& sequence, int64_t position, Value item) {
  const DType type = item.tensor().dtype(), expected = sequence.element_type();
  OL_CHECK(expected == DType::Undefined || type == expected, "a sequence of ", expected,
           " cannot hold a tensor of ", type);
  sequence.items().insert(sequence.items().begin() + position, std::move(item));
}

void run_sequence_empty(Context& ctx) {
  const int64_t type = ctx.node().get_int("dtype", static_cast<int>(DType::Float));
  ctx.set_output(0, Value::sequence(to_dtype(type)));
}

void run_sequence_construct(Context& ctx) {
  Value sequence = Value::sequence(ctx.input(0).dtype());
  sequence.items().reserve(ctx.input_count());
  for (int i = 0; i < ctx.input_count(); ++i) insert_at(sequence, i, ctx.take_input(i));
  ctx.set_output(0, std::move(sequence));
}

void run_sequence_length(Context& ctx) {
  *ctx.output(0, DType::Int64, {}).data<int64_t>() = ctx.input_value(0).items().size();
}

void run_sequence_at(Context& ctx) {
  const std::vector<Value>& items = ctx.input_value(0).items();
  ctx.set_output(0, items[read_position(ctx, 1, items.size(), 0)]);
}

void run_sequence_insert(Context& ctx) {
  Value sequence = ctx.take_input(0);
  insert_at(sequence, read_position(ctx, 2, sequence.items().size(), 1), ctx.input(1));
  ctx.set_output(0, std::move(sequence));
}

void run_sequence_erase(Context& ctx) {
  Value sequence = ctx.take_input(0);
  std::vector<Value>& items = sequence.items();
  items.erase(items.begin() + read_position(ctx, 1, items.size(), 0));
  ctx.set_output(0, items.empty() ? Value::sequence(ctx.key_type()) : std::move(sequence));
}

// Further inputs are sequences of the same length, or tensors that every call gets.
void run_sequence_map(Context& ctx) {
  Body body(ctx, "body", ctx.input_count(), ctx.output_count());
  const int64_t length = ctx.input_value(0).items().size();
  for (int i = 1; i < ctx.input_count(); ++i) {
    const Value& input = ctx.input_value(i);
    OL_CHECK(!input.is_sequence() || std::ssize(input.items()) == length, "sequences have lengths ",
             length, " and ", input.items().size());
  }
  PooledArray<Value> results(ctx.output_count());
  for (int i = 0; i < ctx.output_count(); ++i) {
    results[i] = Value::sequence(output_type(body.graph(), i).element_type);
    results[i].items().reserve(length);
  }
  for (int64_t position = 0; position < length; ++position) {
    for (int i = 0; i < ctx.input_count(); ++i) {
      const Value& input = ctx.input_value(i);
      body.inputs[i] = input.is_sequence() ? input.items()[position] : input;
    }
    body.call();
    for (int i = 0; i < ctx.output_count(); ++i) {
      insert_at(results[i], position, std::move(body.outputs[i]));
    }
  }
  for (int i = 0; i < ctx.output_count(); ++i) ctx.set_output(i, std::move(results[i]));
}

void run_split_to_sequence(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Tensor* given = ctx.optional_input(1);
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), x.rank());
  const int64_t extent = x.shape()[axis];
  const bool is_listed = given && given->rank() > 0;
  const Shape extents = given ? given->to_ints() : Shape{1};
  OL_CHECK(is_listed || extents[0] > 0, "split must be positive, not ", extents[0]);
  const int64_t count = is_listed ? extents.size() : ceil_div(extent, extents[0]);
  const bool drops_axis = !given && !ctx.node().get_int("keepdims", 1);
  Shape without_axis = x.shape();
  without_axis.erase(axis);

  Value sequence = Value::sequence(x.dtype());
  const auto extent_of = [&](int64_t i) {
    return is_listed ? extents[i] : std::min(extents[0], extent - i * extents[0]);
  };
  split(ctx, x, axis, count, extent_of, [&](int64_t i, Tensor part) {
    if (i == 0) sequence.items().reserve(count);
    sequence.items().emplace_back(drops_axis ? part.reshaped(without_axis) : std::move(part));
  });
  ctx.set_output(0, std::move(sequence));
}

void run_concat_from_sequence(Context& ctx) {
  const std::vector<Value>& items = ctx.input_value(0).items();
  const auto tensor_at = [&](int64_t i) -> const Tensor& { return items[i].tensor(); };
  ctx.set_output(0, concatenate(ctx, items.size(), tensor_at, ctx.node().get_int("axis"),
                                ctx.node().get_int("new_axis", 0)));
}

OL_REGISTER(
    KernelDef("SequenceEmpty", 11).keyed_by_output().types(kAllTypes).run(run_sequence_empty));
OL_REGISTER(KernelDef("SequenceConstruct", 11).types(kAllTypes).run(run_sequence_construct));
OL_REGISTER(KernelDef("SequenceLength", 11).types(kAllTypes).run(run_sequence_length));
OL_REGISTER(KernelDef("SequenceAt", 11).types(kAllTypes).run(run_sequence_at));
OL_REGISTER(KernelDef("SequenceInsert", 11).types(kAllTypes).run(run_sequence_insert));
OL_REGISTER(KernelDef("SequenceErase", 11).types(kAllTypes).run(run_sequence_erase));
OL_REGISTER(KernelDef("SequenceMap", 17).types(kAllTypes).run(run_sequence_map));
OL_REGISTER(
    KernelDef("SplitToSequence", 11).types(kAllTypes).parallel().run(run_split_to_sequence));
OL_REGISTER(
    KernelDef("ConcatFromSequence", 11).types(kAllTypes).parallel().run(run_concat_from_sequence));

}  // namespace
}  // namespace onnx_light
