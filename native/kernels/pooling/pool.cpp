// MaxPool, AveragePool and LpPool.
#include <cmath>

#include "kernels/convolution/staging.h"
#include "kernels/pooling/pool_loops.h"

namespace onnx_light {
namespace {

// Staged rows that stay in the L1 cache, yet are read long after their stores have finished.
constexpr int64_t kBandElements = 1024;

Window pool_window(const Context& ctx) {
  OL_CHECK(ctx.node().has("kernel_shape"), "the attribute 'kernel_shape' is required");
  return Window::sliding(ctx.node(), spatial_shape(ctx.input(0).shape()),
                         ctx.node().get_ints("kernel_shape"));
}

Tensor& pooled_output(Context& ctx, const Window& window, int index, DType type) {
  const Tensor& x = ctx.input(0);
  return ctx.output(index, type, with_batch(x.dim(0), x.dim(1), window.output));
}

// The taps [first, last) of the window at `index` fall on the input along `axis`.
std::pair<int64_t, int64_t> taps_inside(const Window& w, int64_t axis, int64_t index) {
  const int64_t start = index * w.strides[axis] - w.pads_before[axis];
  const auto below = [&](int64_t bound) {
    if (bound <= start) return int64_t{0};
    return bound - start >= w.extent(axis) ? w.kernel[axis]
                                           : ceil_div(bound - start, w.dilations[axis]);
  };
  return {below(0), below(w.input[axis])};
}

// Lists the input rows under the output row at `index`, in ascending order, and returns the end.
int64_t* list_sources(const Window& w, const Shape& index, int64_t axis, int64_t last,
                      int64_t offset, int64_t* sources) {
  if (axis == last) {
    *sources = offset * w.input[last];
    return sources + 1;
  }
  const int64_t start = index[axis] * w.strides[axis] - w.pads_before[axis];
  for (auto [tap, end] = taps_inside(w, axis, index[axis]); tap < end; ++tap) {
    const int64_t at = offset * w.input[axis] + start + tap * w.dilations[axis];
    sources = list_sources(w, index, axis + 1, last, at, sources);
  }
  return sources;
}

int64_t column_major(const Shape& shape, int64_t row_major) {
  int64_t offset = 0;
  for (int64_t axis = shape.size() - 1; axis >= 0; row_major /= shape[axis--]) {
    offset = offset * shape[axis] + row_major % shape[axis];
  }
  return offset;
}

// What a sum is divided by. With Window, what ceil_mode adds counts as padding, as in ONNX's
// reference and node cases; onnxruntime leaves it out.
enum class Divisor { One, Window, Inside };

// Where each window reads, and what its sum is multiplied by.
template <class T>
class Pooler {
 public:
  Pooler(const Window& w, Divisor divisor)
      : w_(w),
        axis_(row_axis(w)),
        row_(row_layout(w)),
        rows_(w.output.product(0, axis_)),
        firsts_(rows_ + 1),
        sources_(
            checked_mul(rows_, std::min(w.kernel.product(0, axis_), w.input.product(0, axis_)))),
        taps_(w.kernel[axis_]),
        scales_(rows_ + row_.phase_pitch) {
    const auto scale = [&](int64_t window, int64_t inside) {
      return T{1} / (divisor == Divisor::One ? 1 : divisor == Divisor::Window ? window : inside);
    };
    Shape index = Shape::filled(w.rank(), 0);
    const int64_t window_rows = w.kernel.product(0, axis_);
    firsts_[0] = 0;
    for (int64_t r = 0; r < rows_; ++r, advance(index, w.output, axis_)) {
      int64_t* sources = sources_.data();
      firsts_[r + 1] = list_sources(w, index, 0, axis_, 0, sources + firsts_[r]) - sources;
      scales_[r] = scale(window_rows, firsts_[r + 1] - firsts_[r]);
    }
    for (int64_t tap = 0; tap < w.kernel[axis_]; ++tap) taps_[tap] = tap_in_row(w, row_, tap);
    std::fill_n(&scales_[rows_], row_.phase_pitch, scale(w.kernel[axis_], 1));
    for (int64_t i = 0; divisor == Divisor::Inside && i < row_.output_width; ++i) {
      const auto [first, last] = taps_inside(w, axis_, i);
      scales_[rows_ + i] = scale(0, last - first);
    }
  }

  void run(Context& ctx, Pooling kind, const Tensor& x, Tensor& y) const {
    const PoolProblem<T> problem{kind,           {x.data<T>(), x.size()}, y.data<T>(),
                                 row_,           w_.input.product(),      rows_,
                                 firsts_.data(), sources_.data(),         w_.kernel[axis_],
                                 taps_.data(),   scales_.data(),          &scales_[rows_]};
    for_rows(ctx, x, [&](int64_t begin, int64_t end) {
      const int64_t band = std::min(end - begin, ceil_div(kBandElements, row_.pitch()));
      // Zeroed, because lanes past a row's end compute on whatever is there; subnormals are slow.
      Tensor staged = Tensor::zeros(x.dtype(), {band * row_.pitch() + kMostLanes});
      OL_SIMD(ctx.isa(), pool_rows<T>)(problem, begin, end, staged.data<T>(), band);
    });
  }

  // Where in `x` the first tap that gave each maximum is; -1 for a window of padding alone.
  void locate_maxima(Context& ctx, const Tensor& x, const Tensor& y, int64_t* indices) const {
    const bool is_column_major = ctx.node().get_int("storage_order", 0);
    const int64_t width = row_.output_width, input_size = w_.input.product();
    const T *input = x.data<T>(), *maxima = y.data<T>();
    for_rows(ctx, x, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t plane = row / rows_ * input_size, r = row % rows_;
        for (int64_t i = 0, at = row * width; i < width; ++i, ++at) {
          const int64_t found = find(input + plane, r, i, maxima[at]);
          indices[at] =
              found < 0 ? -1 : plane + (is_column_major ? column_major(w_.input, found) : found);
        }
      }
    });
  }

 private:
  void for_rows(Context& ctx, const Tensor& x, FunctionRef<void(int64_t, int64_t)> body) const {
    const int64_t reads = checked_mul(row_.output_width, w_.kernel.product());
    ctx.parallel_for(x.dim(0) * x.dim(1) * rows_, reads, body);
  }

  // Backwards and to the end, because a branch on where the maximum is cannot be predicted.
  int64_t find(const T* plane, int64_t row, int64_t column, T maximum) const {
    const int64_t start = column * row_.stride - row_.pad, step = w_.dilations[axis_];
    const auto [first, last] = taps_inside(w_, axis_, column);
    const int64_t *firsts = firsts_.data(), *sources = sources_.data();
    int64_t found = -1;
    for (int64_t source = firsts[row + 1] - 1; source >= firsts[row]; --source) {
      for (int64_t tap = last - 1; tap >= first; --tap) {
        const int64_t at = sources[source] + start + tap * step;
        const bool is_maximum = (plane[at] == maximum) | std::isnan(plane[at]);
        found += is_maximum * (at - found);
      }
    }
    return found;
  }

  const Window& w_;
  const int64_t axis_;
  const RowLayout row_;
  const int64_t rows_;
  Scratch<int64_t> firsts_, sources_, taps_;
  Scratch<T> scales_;  // For each row, and then for each column.
};

void run_max_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  Tensor* indices = ctx.has_output(1) ? &pooled_output(ctx, window, 1, DType::Int64) : nullptr;
  if (y.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const Pooler<T> pooler(window, Divisor::One);
    pooler.run(ctx, Pooling::Maximum, x, y);
    if (indices) pooler.locate_maxima(ctx, x, y, indices->data<int64_t>());
  });
}

void run_average_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  if (y.size() == 0) return;
  const bool counts_padding = ctx.node().get_int("count_include_pad", 0);
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    Pooler<T>(window, counts_padding ? Divisor::Window : Divisor::Inside)
        .run(ctx, Pooling::Sum, x, y);
  });
}

// target = |source| ^ exponent
template <class T>
void raise(Context& ctx, const Tensor& source, double exponent, Tensor& target) {
  const T* in = source.data<T>();
  T* out = target.data<T>();
  ctx.parallel_for(source.size(), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T x = std::abs(in[i]);
      out[i] = exponent == 1 ? x : std::pow(x, exponent);
    }
  });
}

void run_lp_pool(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const int64_t p = ctx.node().get_int("p", 2);
  OL_CHECK(p >= 1, "p must be positive, not ", p);
  const Window window = pool_window(ctx);
  Tensor& y = pooled_output(ctx, window, 0, x.dtype());
  if (y.size() == 0) return;
  dispatch<float, double>(x.dtype(), [&]<class T>() {
    const Pooler<T> pooler(window, Divisor::One);
    if (p == 2) return pooler.run(ctx, Pooling::Norm, x, y);
    Tensor powers(x.dtype(), x.shape());
    raise<T>(ctx, x, p, powers);
    pooler.run(ctx, Pooling::Sum, powers, y);
    raise<T>(ctx, y, 1.0 / p, y);
  });
}

KernelDef pooling(const char* name, int opset, TypeSet widened = kHalves) {
  return KernelDef(name, opset)
      .types(DType::Float | DType::Double)
      .widen(widened, DType::Float)
      .parallel(kMinimumPoolReads);
}

OL_REGISTER(pooling("MaxPool", 1, kHalves | DType::Int8 | DType::UInt8).run(run_max_pool));
OL_REGISTER(pooling("AveragePool", 1).run(run_average_pool));
OL_REGISTER(pooling("LpPool", 2).run(run_lp_pool));

}  // namespace
}  // namespace onnx_light
