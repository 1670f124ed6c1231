#include "simd/vec.h"

namespace onnx_light {
// The first returns how many operations it did. Results go to `sink`, so that none is skipped.
OL_SIMD_DECLARE(int64_t multiply_and_add(float factor, float* sink));
OL_SIMD_DECLARE(void read_through(const float* memory, int64_t count, float* sink));

int64_t OL_ISA::multiply_and_add(float factor, float* sink) {
  constexpr int kChains = 12;  // More than the multiply-adds that a core has in flight.
  constexpr int kSteps = 1 << 17;
  Floats chains[kChains], total = {};
  for (int i = 0; i < kChains; ++i) chains[i] = splat(factor * i);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Floats& chain : chains) chain = chain * factor + factor;
  }
  for (const Floats& chain : chains) total += chain;
  store(sink, total);
  return int64_t{2} * kLanes<float> * kChains * kSteps;
}

void OL_ISA::read_through(const float* memory, int64_t count, float* sink) {
  constexpr int kStreams = 4;  // One stream alone leaves the prefetchers partly idle.
  const int64_t length = count / kStreams;
  Floats sums[kStreams] = {};
  for (int64_t at = 0; at + kLanes<float> <= length; at += kLanes<float>) {
#pragma GCC unroll 4
    for (int i = 0; i < kStreams; ++i) sums[i] += load(memory + i * length + at);
  }
  store(sink, sums[0] + sums[1] + sums[2] + sums[3]);
}
}  // namespace onnx_light

#if OL_ONCE
#include "core/buffer.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/peak.h"
#include "core/tensor.h"
#include "core/thread_pool.h"

namespace onnx_light {
namespace {

double best_seconds(Isa isa, int threads, double seconds, FunctionRef<void(int64_t, float*)> part) {
  OL_CHECK(threads >= 1 && threads <= kMaxThreads, "threads must be from 1 to ", kMaxThreads);
  OL_CHECK(isa <= best_isa(), "this CPU does not run ", isa_name(isa));
  constexpr int kFewestTrials = 3;
  const int64_t begin = nanoseconds();
  int64_t best = INT64_MAX;
  for (int trial = 0; trial < kFewestTrials || (nanoseconds() - begin) * 1e-9 < seconds; ++trial) {
    const int64_t start = nanoseconds();
    run_on_pool(threads, threads, [&](int64_t task, int) {
      float sink[16];
      part(task, sink);
    });
    best = std::min(best, nanoseconds() - start);
  }
  return best * 1e-9;
}

}  // namespace

double peak_flops_per_second(Isa isa, int threads, double seconds) {
  double operations = 0;
  const double best = best_seconds(isa, threads, seconds, [&](int64_t task, float* sink) {
    const int64_t done = OL_SIMD(isa, multiply_and_add)(0.5f, sink);
    if (task == 0) operations = done;
  });
  return operations * threads / best;
}

double peak_bytes_per_second(Isa isa, int threads, int64_t bytes, double seconds) {
  const UncachedScope uncached;
  Tensor memory(DType::Float, {bytes / int64_t{sizeof(float)}});
  const float one = 1;
  fill_elements(DType::Float, &one, memory.raw(), memory.size());
  const double best = best_seconds(isa, threads, seconds, [&](int64_t task, float* sink) {
    const int64_t share = memory.size() / threads / 64 * 64;
    OL_SIMD(isa, read_through)(memory.data<float>() + task * share, share, sink);
  });
  return memory.bytes() / best;
}

}  // namespace onnx_light
#endif
