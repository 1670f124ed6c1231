#include "core/clock.h"
#include "core/plan.h"

namespace onnx_light {

BoundPlan::BoundPlan(std::vector<const Plan*> plans, std::vector<std::vector<Value>> inputs)
    : plans_(std::move(plans)), inputs_(std::move(inputs)), outputs_(inputs_.size()) {}

std::vector<double> BoundPlan::time(int64_t max_iterations, double max_seconds) {
  std::vector<double> samples;
  samples.reserve(std::min<int64_t>(std::max<int64_t>(max_iterations, 1), 1 << 16));
  double total = 0;
  do {
    const int64_t start = nanoseconds();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      outputs_[i].clear();  // First, so that the run finds their memory in the pool.
      arguments_ = inputs_[i];
      plans_[i]->run(arguments_, outputs_[i]);
    }
    samples.push_back((nanoseconds() - start) * 1e-9);
    total += samples.back();
  } while (std::ssize(samples) < max_iterations && total < max_seconds);
  return samples;
}

}  // namespace onnx_light
