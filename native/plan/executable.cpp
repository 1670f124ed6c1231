#include "plan/executable.h"

#include "core/streaming.h"
#include "core/thread_pool.h"
#include "graph/model.h"

namespace onnx_light {
namespace {

void detach(const Environment& environment, Value& value) {
  if (value.is_sequence()) {
    for (Value& item : value.items()) detach(environment, item);
  } else if (value.is_tensor() && !value.tensor().is_exclusive()) {
    const Tensor& shared = value.tensor();
    Tensor own(shared.dtype(), shared.shape());
    const int64_t tasks = own.bytes() < 4 * kDefaultMinimumElements ? 1 : environment.threads;
    const bool streams =
        own.dtype() != DType::String && pays_to_stream(2 * own.bytes(), environment.threads);
    run_on_pool(environment.threads, tasks, [&](int64_t task, int) {
      const int64_t begin = own.size() * task / tasks, end = own.size() * (task + 1) / tasks;
      const int64_t offset = begin * own.item_size();
      const char* source = shared.raw() + offset;
      if (!streams) return copy_elements(own.dtype(), source, own.raw() + offset, end - begin);
      stream_bytes(environment.isa, source, own.raw() + offset, (end - begin) * own.item_size());
      end_streaming();
    });
    value = std::move(own);
  }
}

void visit_graph(const Environment& environment, const Subgraph& graph, int depth,
                 FunctionRef<void(const Step&, int)> visit) {
  for (const Step& step : graph.steps) {
    visit(step, depth);
    for_each_subgraph(*step.node, [&](int64_t index) {
      visit_graph(environment, environment.graphs[index], depth + 1, visit);
    });
  }
}

}  // namespace

void Executable::run(std::vector<Value>& inputs, std::vector<Value>& outputs) const {
  Frame frame(slot_count);
  run_graph(environment, environment.graphs.back(), frame.data(), inputs, outputs);
  for (Value& output : outputs) detach(environment, output);
}

void Executable::for_each_step(FunctionRef<void(const Step&, int)> visit) const {
  visit_graph(environment, environment.graphs.back(), 0, visit);
}

}  // namespace onnx_light
