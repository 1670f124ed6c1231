#include "plan/timing.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/clock.h"

namespace onnx_light {
namespace {

using Positions = std::unordered_map<const Step*, int>;

void run_once(DataSet& data_set, std::vector<Value>& arguments) {
  data_set.outputs.clear();  // First, so that the run finds their memory in the pool.
  arguments = data_set.inputs;
  data_set.executable->run(arguments, data_set.outputs);
}

std::vector<StaticType> types_of(const std::vector<Operand>& operands, const Value* frame) {
  std::vector<StaticType> types;
  for (const Operand& operand : operands) {
    const Value& value = operand.in(frame);
    if (operand.source != Operand::Source::Slot) {
      types.push_back(operand.type);
    } else {
      types.push_back({value.element_type(), value.is_tensor(),
                       value.is_tensor() ? value.tensor().shape() : Shape()});
    }
  }
  return types;
}

struct Survey : StepObserver {
  Survey(std::vector<StepProfile>& steps, Positions& positions)
      : steps(steps), positions(positions) {}

  void before(const Step& step, const Value* frame) override {
    const auto [entry, is_first] = positions.try_emplace(&step, steps.size());
    if (is_first) steps.push_back({&step, 0, 0, types_of(step.inputs, frame), {}});
  }
  void after(const Step& step, const Value* frame) override {
    StepProfile& profile = steps[positions[&step]];
    if (profile.calls++ == 0) profile.outputs = types_of(step.outputs, frame);
  }

  std::vector<StepProfile>& steps;
  Positions& positions;
};

// Every moment of a run is charged to one step, so the steps add up. Freeing a step's inputs is its
// own work, and copying the graph's outputs is the last step's.
class Stopwatch : StepObserver {
 public:
  explicit Stopwatch(const Positions& positions)
      : positions_(positions), spent_(positions.size() + 1) {}

  const std::vector<int64_t>& time(DataSet& data_set) {
    std::ranges::fill(spent_, 0);
    current_ = 0, mark_ = nanoseconds();
    run_once(data_set, arguments_);
    switch_to(0);
    return spent_;
  }

 private:
  void switch_to(int position) {
    const int64_t now = nanoseconds();
    spent_[std::exchange(current_, position)] += now - std::exchange(mark_, now);
  }
  void before(const Step& step, const Value*) override {
    const auto entry = positions_.find(&step);  // A random condition may take another branch.
    open_.push_back(entry == positions_.end() ? current_ : entry->second);
    switch_to(open_.back());
  }
  void after(const Step&, const Value*) override {
    open_.pop_back();
    if (!open_.empty()) switch_to(open_.back());
  }

  const Positions& positions_;
  std::vector<int64_t> spent_;
  std::vector<int> open_;
  std::vector<Value> arguments_;
  int current_ = 0;
  int64_t mark_ = 0;
};

}  // namespace

std::vector<double> time_runs(std::vector<DataSet>& data_sets, int64_t max_iterations,
                              double max_seconds) {
  std::vector<double> samples;
  samples.reserve(std::min<int64_t>(std::max<int64_t>(max_iterations, 1), 1 << 16));
  std::vector<Value> arguments;
  for (const DataSet& data_set : data_sets) arguments.reserve(data_set.inputs.size());
  double total = 0;
  do {
    const int64_t start = nanoseconds();
    for (DataSet& data_set : data_sets) run_once(data_set, arguments);
    samples.push_back((nanoseconds() - start) * 1e-9);
    total += samples.back();
  } while (std::ssize(samples) < max_iterations && total < max_seconds);
  return samples;
}

std::vector<StepProfile> profile_steps(DataSet& data_set, int64_t max_iterations,
                                       double max_seconds) {
  std::vector<StepProfile> steps;
  Positions positions;
  {
    Survey survey(steps, positions);
    std::vector<Value> arguments;
    run_once(data_set, arguments);
  }
  if (steps.empty()) return steps;
  std::vector<std::vector<float>> samples(steps.size());
  Stopwatch stopwatch(positions);
  const int64_t start = nanoseconds();
  do {
    const std::vector<int64_t>& spent = stopwatch.time(data_set);
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(spent[i] * 1e-9);
  } while (std::ssize(samples[0]) < max_iterations && (nanoseconds() - start) * 1e-9 < max_seconds);
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto middle = samples[i].begin() + (samples[i].size() - 1) / 2;
    std::ranges::nth_element(samples[i], middle);
    steps[i].seconds = *middle;
  }
  return steps;
}

}  // namespace onnx_light
