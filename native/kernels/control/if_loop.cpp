// If and Loop.
#include "kernels/control/body.h"
#include "kernels/shape/arguments.h"

namespace onnx_light {
namespace {

// A trip count is often a mere bound, so room is made in advance for no more results than this.
constexpr int64_t kMostReservedBytes = 64 << 20;

void run_if(Context& ctx) {
  Body branch(ctx, truth_of(ctx.input(0), "the condition") ? "then_branch" : "else_branch", 0,
              ctx.output_count());
  branch.call();
  for (int i = 0; i < ctx.output_count(); ++i) ctx.set_output(i, std::move(branch.outputs[i]));
}

template <class T>
Tensor scalar_of(T value) {
  Tensor tensor(dtype_of<T>, {});
  *tensor.raw<T>() = value;
  return tensor;
}

int64_t expected_trips(int64_t most_trips, const Tensor& result) {
  return most_trips <= kMostReservedBytes / (result.bytes() + 1) ? most_trips : 1;
}

// The body takes (iteration, condition, carried...) and returns (condition, carried...,
// scanned...).
void run_loop(Context& ctx) {
  const int carried = std::max(ctx.input_count() - 2, 0);
  const int scanned = std::max(ctx.output_count() - carried, 0);
  Body body(ctx, "body", 2 + carried, 1 + carried + scanned);
  const int64_t most_trips = ctx.has_input(0) ? ctx.input(0).to_int() : INT64_MAX;
  // A counted loop ignores the body's condition. Without a count it is the only way out.
  const bool is_conditional = ctx.has_input(1) || !ctx.has_input(0);
  body.inputs[1] = ctx.has_input(1) ? ctx.input(1) : scalar_of(true);
  for (int i = 0; i < carried; ++i) body.inputs[2 + i] = ctx.take_input(2 + i);

  Stacks stacks(scanned);
  int64_t trip = 0;
  for (; trip < most_trips; ++trip) {
    if (is_conditional && !truth_of(body.inputs[1].tensor(), "the condition")) break;
    body.inputs[0] = scalar_of(trip);
    body.call();
    for (int i = 0; i <= carried; ++i) body.inputs[1 + i] = std::move(body.outputs[i]);
    for (int i = 0; i < scanned; ++i) {
      const Value result = std::move(body.outputs[1 + carried + i]);
      stacks[i].put(ctx, trip, result.tensor(), expected_trips(most_trips, result.tensor()));
    }
  }
  for (int i = 0; i < std::min(carried, ctx.output_count()); ++i) {
    ctx.set_output(i, std::move(body.inputs[2 + i]));
  }
  for (int i = 0; i < scanned; ++i) {
    ctx.set_output(carried + i, stacks[i].finish(trip, output_type(body.graph(), 1 + carried + i)));
  }
}

OL_REGISTER(KernelDef("If", 1).types(DType::Bool).run(run_if));
OL_REGISTER(KernelDef("Loop", 1).keyed_by_output().types(kAllTypes).parallel().run(run_loop));

}  // namespace
}  // namespace onnx_light
