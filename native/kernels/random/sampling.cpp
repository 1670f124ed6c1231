// RandomUniform, RandomNormal, their Like forms, Bernoulli and Multinomial. One stream of numbers
// serves a whole tensor, so they run on one thread.
#include "core/kernel.h"
#include "kernels/random/generator.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

constexpr int64_t kChunk = 512;

DType result_type(const Context& ctx, DType fallback, TypeSet allowed) {
  const DType type = to_dtype(ctx.node().get_int("dtype", static_cast<int>(fallback)));
  OL_CHECK(allowed.contains(type), "the result cannot be of type ", type);
  return type;
}

// Fills `y` with draw(generator, position), in order.
template <class Draw>
void sample(const Context& ctx, Tensor& y, Draw draw) {
  Generator generator(ctx.node());
  using Drawn = decltype(draw(generator, 0));
  Drawn values[kChunk];
  for (int64_t first = 0; first < y.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, y.size() - first);
    for (int64_t i = 0; i < count; ++i) values[i] = draw(generator, first + i);
    convert(dtype_of<Drawn>, values, y.dtype(), element_at(y, first), count, ctx.isa());
  }
}

Tensor& output_of_reals(Context& ctx) {
  const Tensor* like = ctx.optional_input(0);
  return ctx.output(0, result_type(ctx, like ? like->dtype() : DType::Float, kFloats),
                    like ? like->shape() : ctx.node().get_ints("shape"));
}

void run_uniform(Context& ctx) {
  const double low = ctx.node().get_float("low", 0), span = ctx.node().get_float("high", 1) - low;
  sample(ctx, output_of_reals(ctx),
         [=](Generator& generator, int64_t) { return low + span * generator.uniform(); });
}

void run_normal(Context& ctx) {
  const double mean = ctx.node().get_float("mean", 0), scale = ctx.node().get_float("scale", 1);
  sample(ctx, output_of_reals(ctx),
         [=](Generator& generator, int64_t) { return mean + scale * generator.normal(); });
}

void run_bernoulli(Context& ctx) {
  const Tensor x =
      ctx.cast(ctx.input(0), ctx.key_type() == DType::Double ? DType::Double : DType::Float);
  Tensor& y = ctx.output(0, result_type(ctx, ctx.key_type(), kNumbers | DType::Bool), x.shape());
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    sample(ctx, y, [chances = x.data<T>()](Generator& generator, int64_t i) -> bool {
      const double chance = chances[i], draw = generator.uniform();
      OL_CHECK((chance >= 0) & (chance <= 1), "a probability cannot be ", chance);
      // The rarer outcome takes the top of the range, as in the reference.
      return (draw > std::max(chance, 1 - chance)) != (chance > 0.5);
    });
  });
}

// Turns logarithms of weights into their running sums.
void accumulate_weights(double* values, int64_t count) {
  double largest = -__builtin_inf(), sum = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, values[i]);
  for (int64_t i = 0; i < count; ++i) values[i] = sum += __builtin_exp(values[i] - largest);
  OL_CHECK(sum > 0, "each row needs a finite log-probability, and no NaN or +infinity");
}

// The first sum above `value`, or the last; without a branch to mispredict.
int64_t find_class(const double* sums, int64_t count, double value) {
  int64_t first = 0;
  for (; count > 1; count -= count / 2)
    first += (sums[first + count / 2 - 1] <= value) * (count / 2);
  return first;
}

void run_multinomial(Context& ctx) {
  const Tensor& x = ctx.input(0);
  OL_CHECK(x.rank() == 2, "the input must be [batch, classes], not of shape ", x.shape());
  const int64_t classes = x.dim(1), samples = ctx.node().get_int("sample_size", 1);
  Tensor& y = ctx.output(0, result_type(ctx, DType::Int32, DType::Int32 | DType::Int64),
                         {x.dim(0), samples});
  Scratch<double> memory(classes);
  double* sums = memory.data();
  int64_t next_row = 0;
  sample(ctx, y, [&](Generator& generator, int64_t i) {
    if (i == next_row * samples) {
      convert(x.dtype(), element_at(x, next_row++ * classes), DType::Double, sums, classes);
      accumulate_weights(sums, classes);
    }
    return find_class(sums, classes, generator.uniform() * sums[classes - 1]);
  });
}

OL_REGISTER(
    KernelDef("RandomUniform", 1).keyed_by_output().types(kFloats).random().run(run_uniform));
OL_REGISTER(KernelDef("RandomNormal", 1).keyed_by_output().types(kFloats).random().run(run_normal));
OL_REGISTER(KernelDef("RandomUniformLike", 1).types(kAllTypes).random().run(run_uniform));
OL_REGISTER(KernelDef("RandomNormalLike", 1).types(kAllTypes).random().run(run_normal));
OL_REGISTER(KernelDef("Bernoulli", 15).types(kFloats).random().run(run_bernoulli));
OL_REGISTER(KernelDef("Multinomial", 7).types(kFloats).random().run(run_multinomial));

}  // namespace
}  // namespace onnx_light
