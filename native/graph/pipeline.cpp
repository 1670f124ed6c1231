#include "graph/pipeline.h"

#include <algorithm>

#include "graph/pass.h"
#include "graph/rewriter.h"

namespace onnx_light {
namespace {

// Real models settle within five. Every state between two passes is a correct graph.
constexpr int kMostRounds = 32;

std::vector<Pass>& passes() {
  static auto* ordered = new std::vector<Pass>;
  return *ordered;
}

class Pipeline {
 public:
  explicit Pipeline(Rewriter& rewriter) : rewriter_(rewriter) {
    const std::vector<std::string>& disabled = rewriter.options.disabled_passes;
    for (const Pass& pass : passes()) {
      if (std::ranges::find(disabled, pass.name) == disabled.end()) entries_.push_back({pass});
    }
  }

  void run(Stage stage) {
    rewriter_.stage = stage;
    if (stage == Stage::Recognize) {
      for (Entry& entry : entries_) entry.idle_at = -1;  // DequantizeLinear may now be folded.
    }
    for (int round = 0; round < kMostRounds; ++round) {
      for (int i = 0; i < kMostRounds && run_once(Stage::Simplify);) ++i;
      if (!run_once(stage)) break;
    }
  }

 private:
  struct Entry {
    Pass pass;
    int64_t idle_at = -1;  // The revision in which it last found nothing to do.
  };

  bool run_once(Stage stage) {
    const int64_t start = rewriter_.revision;
    for (Entry& entry : entries_) {
      const int64_t before = rewriter_.revision;
      if (entry.pass.stage != stage || entry.idle_at == before) continue;
      // Outer graphs first, so that a subgraph sees what became of their values.
      for (int graph = rewriter_.model.graphs.size(); graph-- > 0;) {
        if (rewriter_.model.graphs[graph].nodes.empty()) continue;
        GraphEditor editor(rewriter_, graph);
        entry.pass.run(editor);
      }
      if (rewriter_.revision == before) entry.idle_at = before;
      rewriter_.settle();
    }
    return rewriter_.revision != start;
  }

  Rewriter& rewriter_;
  std::vector<Entry> entries_;
};

}  // namespace

bool register_pass(const Pass& pass) {
  const auto key = [](const Pass& p) { return std::pair(p.stage, std::string_view(p.name)); };
  passes().insert(std::ranges::upper_bound(passes(), key(pass), {}, key), pass);
  return true;
}

const std::vector<Pass>& registered_passes() { return passes(); }

bool run_passes(Model& model, const PipelineOptions& options) {
  Rewriter rewriter(model, options);
  Pipeline pipeline(rewriter);
  const int64_t start = rewriter.revision;
  for (Stage stage : {Stage::Quantize, Stage::Recognize, Stage::Fuse, Stage::Layout}) {
    pipeline.run(stage);
  }
  return rewriter.revision != start;
}

}  // namespace onnx_light
