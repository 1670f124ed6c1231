// Timing whole runs, and the steps within them.
#pragma once

#include "plan/executable.h"

namespace onnx_light {

struct DataSet {
  const Executable* executable;
  std::vector<Value> inputs, outputs;
};

// Seconds per iteration, each of which runs every data set. There is at least one.
std::vector<double> time_runs(std::vector<DataSet>& data_sets, int64_t max_iterations,
                              double max_seconds);

struct StepProfile {
  const Step* step;
  int64_t calls = 0;   // In one run.
  double seconds = 0;  // The median over the runs, less the time of its subgraphs' steps.
  std::vector<StaticType> inputs, outputs;  // Of its first call.
};

// The steps that run, in the order of their first call. A first run, which is not timed, finds
// them.
std::vector<StepProfile> profile_steps(DataSet& data_set, int64_t max_iterations,
                                       double max_seconds);

}  // namespace onnx_light
