// Sharing matrix products between threads, and their tuning schema.
#include "kernels/linalg/gemm_tiles.h"

namespace onnx_light {
namespace {

constexpr const char* kMinimumTasks = "parallel.minimum_tasks";
constexpr const char* kTileM = "algorithm.tile_m";
constexpr const char* kTileN = "algorithm.tile_n";
constexpr const char* kTileK = "algorithm.tile_k";

// Multiply-adds that take eight microseconds, which repays handing a task and its data over.
constexpr double kWorkPerTask = 393216;
// Reading an element from the L2 cache takes as long as this many multiply-adds.
constexpr int64_t kWorkPerRead = 8;
constexpr int64_t kItemTasksPerThread = 8;
// Packing B costs as much as about six more rows.
constexpr int64_t kFewestBandRows = 96;
// With no packing of B to share, tiles are this much lower, so that A stays in the L2 cache too.
constexpr int64_t kPackedRowsDivisor = 6;

// Each product's C is cut into rows by columns of tiles. A task is one tile of `items` products.
struct Partition {
  int64_t tile_m, tile_n, rows, columns, items, tasks;
};

struct Extents {
  int64_t count, m, n, k, width;
  bool packed_a, packed_b, streams;
};

// How many threads have enough to do.
int64_t useful_threads(const Extents& e, int threads) {
  const double work = 1.0 * e.count * (e.m + kWorkPerRead) * (e.n + kWorkPerRead) * (e.k + 1);
  return std::max(1.0, std::min<double>(threads, work / kWorkPerTask));
}

// Whether equal tasks would leave threads idle for over an eighth of the time.
bool is_uneven(int64_t tasks, int64_t threads) { return 8 * tasks < 7 * round_up(tasks, threads); }

Partition partition(const Extents& e, const GemmTuning& tuning, int64_t threads) {
  Partition p;
  p.tile_m = tile_size(e.m, ceil_div(tuning.tile_m, e.packed_b ? kPackedRowsDivisor : 1),
                       kStripRows, e.packed_a);
  p.tile_n =
      tile_size(e.n, tuning.tile_n * (e.streams ? kStreamingAspect : 1), e.width, e.packed_b);
  // Threads that write beside each other in a row of C prefetch each other's cache lines, so each
  // gets its own band of rows, unless C is wide.
  const int64_t bands = std::min(ceil_div(threads, e.count), e.m / kFewestBandRows);
  if (bands > 1 && e.n <= 2 * e.m) {
    const int64_t count = round_up(ceil_div(e.m, p.tile_m), bands);
    p.tile_m = std::min(p.tile_m, piece_size(e.m, count, kStripRows)), p.tile_n = e.n;
  }
  const auto count_tasks = [&] {
    p.rows = ceil_div(e.m, p.tile_m), p.columns = ceil_div(e.n, p.tile_n);
    return e.count * p.rows * p.columns;
  };
  // Further cuts prefer the columns: every cut of the rows packs or reads B once more.
  for (int64_t rows = ceil_div(e.m, p.tile_m), columns = ceil_div(e.n, p.tile_n);
       is_uneven(count_tasks(), threads);) {
    const bool can_cut_rows = p.tile_m > 2 * kStripRows;
    if (p.tile_n > e.width && (4 * p.tile_n >= p.tile_m || !can_cut_rows)) {
      p.tile_n = piece_size(e.n, ++columns, e.width);
    } else if (can_cut_rows) {
      p.tile_m = piece_size(e.m, ++rows, kStripRows);
    } else {
      break;
    }
  }
  p.items = std::max<int64_t>(1, e.count / (kItemTasksPerThread * threads));
  p.tasks = ceil_div(e.count, p.items) * p.rows * p.columns;
  return p;
}

// A matrix times a column is that row times the transposed matrix, whose result fills vectors.
template <class T>
void turn_column_into_row(Product<T>& p) {
  Epilogue<T>& e = p.epilogue;
  if (p.n != 1 || p.c_stride != 1 || p.a.is_packed || p.b.is_packed || p.supply_b ||
      p.on_finished || (e.addend && e.addend_stride != 1)) {
    return;
  }
  std::swap(p.m, p.n), std::swap(p.a, p.b), std::swap(e.row_bias, e.column_bias);
  p.a = p.a.transposed(), p.b = p.b.transposed();
}

}  // namespace

GemmTuning GemmTuning::of(const NodeScope& scope) {
  return {scope.tuning(kMinimumTasks), scope.tuning(kTileM), scope.tuning(kTileN),
          scope.tuning(kTileK)};
}

KernelDef with_gemm_tuning(KernelDef definition) {
  constexpr GemmTuning kDefaults;
  constexpr int64_t kLargestTile = 1 << 20;
  return definition.tunable({kMinimumTasks, kDefaults.minimum_tasks, 1, int64_t{1} << 40})
      .tunable({kTileM, kDefaults.tile_m, 1, kLargestTile})
      .tunable({kTileN, kDefaults.tile_n, 1, kLargestTile})
      .tunable({kTileK, kDefaults.tile_k, 1, kLargestTile});
}

template <class T>
void gemm_batch(const NodeScope& scope, int64_t count, const Product<T>& common,
                FunctionRef<void(Product<T>&)> locate, const GemmTuning& tuning) {
  if (count == 0 || common.m == 0 || common.n == 0) return;
  const auto located = [&](int64_t item) {
    Product<T> product = common;
    product.item = item;
    locate(product);
    turn_column_into_row(product);
    return product;
  };
  const Isa isa = scope.isa();
  const Product<T> first = located(0);
  const Extents extents{count,
                        first.m,
                        first.n,
                        first.k,
                        panel_width<T>(isa),
                        first.a.is_packed,
                        first.b.is_packed,
                        streams_b(first)};
  const int64_t threads = useful_threads(extents, scope.threads());
  Partition p = partition(extents, tuning, threads);
  const bool is_parallel = threads > 1 && p.tasks >= tuning.minimum_tasks;
  if (!is_parallel) {
    p = partition(extents, tuning, 1);
    p.tile_n = first.n, p.columns = 1, p.items = count, p.tasks = p.rows;
  }
  const auto run_task = [&](int64_t task, int) {
    const int64_t row = task % p.rows * p.tile_m, column = task / p.rows % p.columns * p.tile_n;
    const Block part{row, std::min(p.tile_m, first.m - row), column,
                     std::min(p.tile_n, first.n - column)};
    const int64_t begin = task / (p.rows * p.columns) * p.items;
    int64_t blocks = 0;
    for (int64_t item = begin; item < std::min(count, begin + p.items); ++item) {
      blocks += gemm_serial(isa, located(item), part, tuning);
    }
    scope.count_tiles(blocks);
  };
  run_tasks(scope, is_parallel, p.tasks, run_task);
}

template <class T>
void gemm(const NodeScope& scope, const Product<T>& product, const GemmTuning& tuning) {
  gemm_batch<T>(scope, 1, product, [](Product<T>&) {}, tuning);
}

#define OL_INSTANTIATE(T)                                                     \
  template void gemm(const NodeScope&, const Product<T>&, const GemmTuning&); \
  template void gemm_batch(const NodeScope&, int64_t, const Product<T>&,      \
                           FunctionRef<void(Product<T>&)>, const GemmTuning&)
OL_INSTANTIATE(float);
OL_INSTANTIATE(double);
OL_INSTANTIATE(int64_t);

}  // namespace onnx_light
