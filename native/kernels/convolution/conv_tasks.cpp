#include "kernels/convolution/methods.h"

namespace onnx_light {
namespace {

// Multiply-adds that take a few microseconds, which is what handing a task over costs.
constexpr double kWorkPerTask = 131072;

void cut_into(ConvTasks::Axis& axis, int64_t pieces) {
  axis.size = round_up(ceil_div(axis.extent, pieces), axis.unit);
}

// Whether equal tasks would leave threads idle for over an eighth of the time.
bool is_uneven(int64_t tasks, int64_t threads) { return 8 * tasks < 7 * round_up(tasks, threads); }

}  // namespace

ConvTasks::ConvTasks(const NodeScope& scope, int64_t items, Axis positions_axis,
                     int64_t fewest_positions, Axis filters_axis, double work)
    : scope(scope), items(items), positions(positions_axis), filters(filters_axis) {
  const int64_t threads = std::max(1.0, std::min<double>(scope.threads(), work / kWorkPerTask));
  int64_t position_cuts = positions.count(), filter_cuts = filters.count();
  cut_into(positions, position_cuts), cut_into(filters, filter_cuts);
  const auto count = [&] { return items * positions.count() * filters.count(); };
  // Positions first, because every cut of the filters prepares the input once more.
  while (is_uneven(count(), threads)) {
    if (positions.extent / (position_cuts + 1) >= fewest_positions) {
      cut_into(positions, ++position_cuts);
    } else if (filters.size > 2 * filters.unit) {
      cut_into(filters, ++filter_cuts);
    } else {
      break;
    }
  }
  is_parallel = threads > 1 && count() >= GemmTuning::of(scope).minimum_tasks;
}

void ConvTasks::run(int64_t scratch_size, FunctionRef<void(const Task&, float*)> body) const {
  const int64_t per_item = positions.count() * filters.count(), count = items * per_item;
  const int64_t pitch = round_up(scratch_size, 64 / sizeof(float));
  Scratch<float> scratch(checked_mul(pitch, is_parallel ? scope.threads() : 1));
  const auto run_task = [&](int64_t index, int worker) {
    const int64_t position = index % positions.count() * positions.size;
    const int64_t filter = index % per_item / positions.count() * filters.size;
    body({index / per_item, position, std::min(positions.size, positions.extent - position), filter,
          std::min(filters.size, filters.extent - filter)},
         scratch.data() + worker * pitch);
  };
  scope.count_tiles(count);
  run_tasks(scope, is_parallel, count, run_task);
}

}  // namespace onnx_light
