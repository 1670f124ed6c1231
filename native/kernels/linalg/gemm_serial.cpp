// The matrix product on one thread: which loop suits a shape, and the blocking around it.
#include "core/buffer.h"
#include "core/convert.h"
#include "kernels/linalg/gemm_loops.h"
#include "kernels/linalg/gemm_tiles.h"

namespace onnx_light {
namespace {

// A B of this size stays in the L1 cache as it lies.
constexpr int64_t kSmallBytes = 16384;
constexpr int64_t kCacheLine = 64;
// Up to here each strip widens a B of halves for itself; more rows share one widened block.
constexpr int64_t kMostWideningRows = 5 * kStripRows;

template <class T>
const GemmLoops<T>& loops_for(Isa isa) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return kInt64Loops;
  } else {
    return OL_SIMD(isa, gemm_loops<T>)();
  }
}

// Scratch memory that spares small products the pool.
template <class T>
class Workspace {
 public:
  explicit Workspace(int64_t count) {
    if (count * int64_t{sizeof(T)} > kSmallBytes)
      pooled_ = acquire_buffer(checked_mul(count, sizeof(T)));
  }
  Workspace(const Workspace&) = delete;
  ~Workspace() {
    if (pooled_) release(pooled_);
  }
  T* data() { return pooled_ ? static_cast<T*>(pooled_->data) : local_; }

 private:
  Buffer* pooled_ = nullptr;
  alignas(kCacheLine) T local_[kSmallBytes / sizeof(T)];
};

template <class T>
Matrix<T> from_corner(Matrix<T> matrix, int64_t row, int64_t column) {
  matrix.data += row * matrix.row_stride + column * matrix.column_stride;
  return matrix;
}

template <class T>
void report_finished(const Product<T>& p, const Block& block) {
  if (p.on_finished) (*p.on_finished)(p, block);
}

// Panels of B against strips of A: a block of B stays in L2 while the strips pass over it.
template <class T>
class PanelProduct {
 public:
  PanelProduct(Isa isa, const GemmLoops<T>& loops, const Product<T>& p, const Block& part,
               const GemmTuning& tuning)
      : isa_(isa), loops_(loops), p_(p), part_(part), width_(loops.panel_width) {
    const bool is_small = p.b.row_stride * p.k * int64_t{sizeof(T)} <= kSmallBytes;
    const bool streams = streams_b(p) && !is_small;
    reads_b_in_place_ = streams || (is_small && !p.supply_b && p.b.column_stride == 1);
    packs_a_ = !p.a.is_packed && p.a.column_stride != 1 && part.columns > width_;
    strip_.b_holds_halves = p.b.holds_halves && part.rows <= kMostWideningRows;
    widens_b_ = p.b.holds_halves && !strip_.b_holds_halves;
    const int64_t aspect = streams ? kStreamingAspect : 1;
    tile_n_ = tile_size(part.columns, tuning.tile_n * aspect, width_, p.b.is_packed);
    tile_k_ = tile_size(p.k, ceil_div(tuning.tile_k, aspect), 4, false);
    const int64_t lines = ceil_div(4 * width_ * b_item_size(), kCacheLine);
    const int64_t lines_each = ceil_div(lines, std::max<int64_t>(1, part.rows / kStripRows));
    shares_ = ceil_div(lines, lines_each), share_bytes_ = lines_each * kCacheLine;
  }

  int64_t run() {
    const int64_t b_columns = p_.b.is_packed && !widens_b_ ? 0
                              : reads_b_in_place_          ? width_
                                                           : round_up(tile_n_, width_);
    Workspace<T> b_memory(b_columns * tile_k_);
    Workspace<T> a_memory(packs_a_ ? packed_a_size(part_.rows, tile_k_) : 0);
    const int64_t end = part_.column + part_.columns;
    int64_t blocks = 0;
    for (int64_t k = 0; k < p_.k; k += tile_k_) {
      const int64_t depth = std::min(tile_k_, p_.k - k);
      locate_a(k, depth, a_memory.data());
      for (int64_t j = part_.column; j < end; j += tile_n_, ++blocks) {
        multiply({k, depth, j, std::min(tile_n_, end - j)}, b_memory.data());
      }
    }
    return blocks;
  }

 private:
  void locate_a(int64_t k, int64_t depth, T* memory) {
    strip_.depth = depth;
    if (!p_.a.is_packed && !packs_a_) {
      a_ = from_corner(p_.a, part_.row, k).data;
      strip_.a_row = p_.a.row_stride, strip_.a_step = p_.a.column_stride;
      a_strip_ = kStripRows * p_.a.row_stride;
      return;
    }
    strip_.a_row = 1, strip_.a_step = kStripRows;
    a_strip_ = kStripRows * (packs_a_ ? depth : p_.a.row_stride);
    a_ = packs_a_ ? pack_a(from_corner(p_.a, part_.row, k), part_.rows, depth, memory).data
                  : p_.a.data + part_.row * p_.a.row_stride + k * kStripRows;
  }

  int64_t b_item_size() const { return p_.b.holds_halves ? sizeof(Float16) : sizeof(T); }

  const char* packed_b_at(int64_t k, int64_t column) const {
    return reinterpret_cast<const char*>(p_.b.data) +
           (column * p_.b.row_stride + k * width_) * b_item_size();
  }

  void multiply(Block block, T* memory) {
    if (widens_b_) {
      for (int64_t j = 0; j < block.columns; j += width_) {
        convert(DType::Float16, packed_b_at(block.row, block.column + j), DType::Float,
                memory + j * block.rows, block.rows * width_, isa_);
      }
      return sweep(block, memory, block.rows * width_, width_);
    }
    if (p_.b.is_packed) {
      const T* panels = reinterpret_cast<const T*>(packed_b_at(block.row, block.column));
      return sweep(block, panels, p_.b.row_stride * width_, width_);
    }
    if (const int64_t whole = block.columns - block.columns % width_; reads_b_in_place_ && whole) {
      sweep({block.row, block.rows, block.column, whole},
            from_corner(p_.b, block.row, block.column).data, width_, p_.b.row_stride);
      block.column += whole, block.columns -= whole;
      if (block.columns == 0) return;
    }
    if (p_.supply_b) {
      (*p_.supply_b)({p_.item, block, width_, memory});
    } else {
      loops_.pack_panels(from_corner(p_.b, block.row, block.column), block.rows, block.columns,
                         memory);
    }
    sweep(block, memory, block.rows * width_, width_);
  }

  // Multiplies every strip of A by this block of B.
  void sweep(const Block& block, const T* b, int64_t b_panel, int64_t b_step) {
    const bool is_last = block.row + block.rows == p_.k;
    strip_.b = b, strip_.b_panel = b_panel, strip_.b_step = b_step;
    strip_.columns = block.columns, strip_.c_stride = p_.c_stride;
    strip_.a = a_;
    const Block next = block_after(block);
    for (int64_t done = 0; done < part_.rows; done += kStripRows, strip_.a += a_strip_) {
      const int64_t row = part_.row + done;
      strip_.rows = std::min(kStripRows, part_.rows - done);
      strip_.c = p_.c + row * p_.c_stride + block.column;
      choose_epilogue(row, block, is_last);
      choose_prefetch(part_.rows - done, block, next);
      loops_.multiply_strip(strip_);
      if (is_last) report_finished(p_, {row, strip_.rows, block.column, block.columns});
    }
  }

  // The first block of k adds the biases, the others add to C, and the last one clamps.
  void choose_epilogue(int64_t row, const Block& block, bool is_last) {
    Epilogue<T>& e = strip_.epilogue = p_.epilogue;
    e.clamps &= is_last;
    if (block.row > 0) {
      e.addend = strip_.c, e.addend_stride = p_.c_stride, e.beta = 1;
      e.row_bias = e.column_bias = nullptr;
      return;
    }
    if (e.addend) e.addend += row * e.addend_stride + block.column;
    if (e.row_bias) e.row_bias += row;
    if (e.column_bias) e.column_bias += block.column;
  }

  // After the part's last block comes the first of the part that this thread is likely to get next.
  Block block_after(const Block& block) const {
    const int64_t end = part_.column + part_.columns;
    int64_t k = block.row, column = block.column + block.columns;
    if (column == end) k += block.rows, column = part_.column;
    if (k == p_.k) k = 0, column = end == p_.n && part_.row + part_.rows < p_.m ? 0 : end;
    return {k, block.rows, column, std::min(tile_n_, p_.n - column)};
  }

  // Weights come from far away. The last whole strips fetch the next block of a packed B, each its
  // share of every panel; the others fetch the next strip of A.
  void choose_prefetch(int64_t rows_left, const Block& block, const Block& next) {
    const auto aim = [&](const void* start, int64_t bytes_per_panel, int64_t step, int64_t panels) {
      strip_.ahead = static_cast<const char*>(start);
      strip_.ahead_panel = bytes_per_panel, strip_.ahead_step = step, strip_.ahead_panels = panels;
    };
    const int64_t strips_left = std::max<int64_t>(rows_left / kStripRows, part_.rows == rows_left);
    const int64_t share = shares_ - strips_left;
    if (p_.b.is_packed && share >= 0 && share < shares_ && next.columns > 0) {
      aim(packed_b_at(next.row, next.column) + share * (block.rows / 4) * share_bytes_,
          p_.b.row_stride * width_ * b_item_size(), share_bytes_, ceil_div(next.columns, width_));
    } else if (rows_left > kStripRows) {
      aim(strip_.a + a_strip_, (strip_.a_step == 1 ? strip_.a_row : block.rows) * sizeof(T),
          4 * sizeof(T), kStripRows);
    } else {
      strip_.ahead_panels = 0;
    }
  }

  const Isa isa_;
  const GemmLoops<T>& loops_;
  const Product<T>& p_;
  const Block part_;
  const int64_t width_;
  bool reads_b_in_place_, packs_a_, widens_b_;
  int64_t tile_n_, tile_k_;
  int64_t shares_, share_bytes_;  // How many strips prefetch B, and how much each for every four k.
  const T* a_ = nullptr;          // The part's first strip, and the distance to the next.
  int64_t a_strip_ = 0;
  Strip<T> strip_;
};

// Copies the rows of a matrix unless each is contiguous already.
template <class T>
Matrix<T> with_contiguous_rows(const Matrix<T>& matrix, int64_t rows, int64_t k, T* memory) {
  if (matrix.column_stride == 1) return matrix;
  for (int64_t j = 0; j < k; ++j) {
    for (int64_t i = 0; i < rows; ++i) memory[i * k + j] = *from_corner(matrix, i, j).data;
  }
  return {memory, k};
}

// Below this many vectors of this length, dot products beat packing the other operand.
bool prefers_dots(int64_t few, int64_t k, int64_t most) { return few <= most && k >= 16 * few; }

// A skinny product whose large operand is contiguous along k.
template <class T>
int64_t multiply_by_dots(const GemmLoops<T>& loops, const Product<T>& p, const Block& part,
                         bool few_rows) {
  constexpr int64_t kManyAtOnce = 128, kMostFew = 16;
  Matrix<T> few = from_corner(p.a, part.row, 0),
            many = from_corner(p.b, 0, part.column).transposed();
  int64_t few_count = part.rows, many_count = part.columns;
  if (!few_rows) std::swap(few, many), std::swap(few_count, many_count);
  Workspace<T> memory(few.column_stride == 1 ? 0 : few_count * p.k);
  few = with_contiguous_rows(few, few_count, p.k, memory.data());

  T sums[(kManyAtOnce + 1) * kMostFew];  // `finish` reads whole vectors.
  for (int64_t first = 0; first < many_count; first += kManyAtOnce) {
    const int64_t count = std::min(kManyAtOnce, many_count - first);
    const Block block = few_rows ? Block{part.row, part.rows, part.column + first, count}
                                 : Block{part.row + first, count, part.column, part.columns};
    std::fill_n(sums + count * few_count, kMostFew, T{});
    loops.multiply_dots({p.k, few.data, few_count, few.row_stride,
                         many.data + first * many.row_stride, count, many.row_stride, sums,
                         few_rows ? count : 1, few_rows ? 1 : few_count});
    loops.finish(p.epilogue, block, sums, block.columns, p.c, p.c_stride);
    report_finished(p, block);
  }
  return ceil_div(many_count, kManyAtOnce);
}

template <class T>
int64_t finish_empty_sums(const GemmLoops<T>& loops, const Product<T>& p, const Block& part) {
  const Tensor zeros = Tensor::zeros(dtype_of<T>, {round_up(part.columns, loops.panel_width)});
  loops.finish(p.epilogue, part, zeros.data<T>(), 0, p.c, p.c_stride);
  report_finished(p, part);
  return 0;
}

}  // namespace

template <class T>
int64_t gemm_serial(Isa isa, const Product<T>& p, const Block& part, const GemmTuning& tuning) {
  if (part.rows == 0 || part.columns == 0) return 0;
  const GemmLoops<T>& loops = loops_for<T>(isa);
  if (p.k == 0) return finish_empty_sums(loops, p, part);
  if (!p.a.is_packed && !p.b.is_packed && !p.supply_b) {
    if (p.b.row_stride == 1 && p.m <= p.n && prefers_dots(p.m, p.k, 16)) {
      return multiply_by_dots(loops, p, part, true);
    }
    if (p.a.column_stride == 1 && prefers_dots(p.n, p.k, 4)) {
      return multiply_by_dots(loops, p, part, false);
    }
  }
  return PanelProduct<T>(isa, loops, p, part, tuning).run();
}

template <class T>
int64_t gemm_serial(Isa isa, const Product<T>& product, const GemmTuning& tuning) {
  return gemm_serial(isa, product, {0, product.m, 0, product.n}, tuning);
}

template <class T>
int64_t panel_width(Isa isa) {
  return loops_for<T>(isa).panel_width;
}

template <class T>
Matrix<T> pack_a(const Matrix<T>& a, int64_t m, int64_t k, T* target) {
  // A few k at a time, so that a transposed A is read along its rows.
  constexpr int64_t kDepthAtOnce = 8;
  for (int64_t first = 0; first < k; first += kDepthAtOnce) {
    const int64_t last = std::min(k, first + kDepthAtOnce);
    for (int64_t i = 0; i < m; i += kStripRows) {
      const int64_t rows = std::min(kStripRows, m - i);
      for (int64_t j = first; j < last; ++j) {
        const T* source = from_corner(a, i, j).data;
        T* column = target + i * k + j * kStripRows;
        if (a.row_stride == 1 && rows == kStripRows) {
          __builtin_memcpy(column, source, kStripRows * sizeof(T));
        } else {
          for (int64_t row = 0; row < rows; ++row) column[row] = source[row * a.row_stride];
        }
      }
    }
  }
  return packed_matrix(target, k);
}

template <class T>
Matrix<T> pack_b(Isa isa, const Matrix<T>& b, int64_t k, int64_t n, T* target) {
  if (k > 0) loops_for<T>(isa).pack_panels(b, k, n, target);
  return packed_matrix(target, k);
}

#define OL_INSTANTIATE(T)                                                                \
  template int64_t gemm_serial(Isa, const Product<T>&, const Block&, const GemmTuning&); \
  template int64_t gemm_serial(Isa, const Product<T>&, const GemmTuning&);               \
  template int64_t panel_width<T>(Isa);                                                  \
  template Matrix<T> pack_a(const Matrix<T>&, int64_t, int64_t, T*);                     \
  template Matrix<T> pack_b(Isa, const Matrix<T>&, int64_t, int64_t, T*)
OL_INSTANTIATE(float);
OL_INSTANTIATE(double);
OL_INSTANTIATE(int64_t);

}  // namespace onnx_light
