// The two ceilings that kernel_speed.py compares with. Prints GB/s copied, then GFLOP/s.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kChains = 12;  // More than the multiply-adds that a core has in flight.
constexpr int kSteps = 1 << 18;
constexpr size_t kCopiedBytes = 16 << 20;  // An elementwise benchmark's input.

// The median time in which all threads do their part.
template <class Part>
double median_seconds(int threads, Part part) {
  std::vector<double> samples(101);
  std::barrier together(threads);
  const auto repeat = [&](int thread) {
    for (double& sample : samples) {
      together.arrive_and_wait();
      const auto start = std::chrono::steady_clock::now();
      part(thread);
      together.arrive_and_wait();
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      if (thread == 0) sample = elapsed.count();
    }
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(repeat, thread);
  repeat(0);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

void multiply_and_add(int) {
  static volatile float unknown = 0.5f;
  const float factor = unknown;
  Floats chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = Floats{} + static_cast<float>(i);
  for (int step = 0; step < kSteps; ++step) {
    for (Floats& chain : chains) chain = chain * factor + factor;
  }
  Floats total = {};
  for (const Floats& chain : chains) total += chain;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (total[lane] < 0) std::abort();  // Uses every lane, so that none is optimised away.
  }
}

}  // namespace

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[1]);
  std::vector<char> source(kCopiedBytes, 1), target(kCopiedBytes);
  const size_t share = kCopiedBytes / threads;
  const double copy = median_seconds(threads, [&](int thread) {
    std::memcpy(&target[thread * share], &source[thread * share], share);
  });
  const double flops = 2.0 * kLanes * kChains * kSteps * threads;
  std::printf("%f %f\n", 2e-9 * kCopiedBytes / copy,
              1e-9 * flops / median_seconds(threads, multiply_and_add));
}
