// RNN, GRU and LSTM. One product gives the input's share of the gates for all steps; each step then
// adds the hidden state's share to it.
#include <algorithm>

#include "kernels/linalg/operands.h"
#include "kernels/linalg/recurrent_options.h"

namespace onnx_light {
namespace {

using Options = RecurrentOptions;
enum Input { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

// Threads divide the batch only if each gets rows for most of a register tile.
constexpr int64_t kFewestRowsPerTask = 4;
// The multiply-adds, over all steps, that repay a second thread.
constexpr double kWorkForThreads = 1 << 18;

// For each direction: R for the gates that one product serves, and then for GRU's last gate, which
// waits for the reset gate.
struct PackedRecurrence {
  PackedRecurrence() = default;
  PackedRecurrence(const NodeScope& scope, const Tensor& given, const Options& options) {
    OL_CHECK(given.rank() == 3, "R must have rank 3, not the shape ", given.shape());
    hidden = given.dim(2);
    const Shape shape{options.directions, checked_mul(options.kind, hidden), hidden};
    OL_CHECK(given.shape() == shape, "R must have the shape ", shape, ", not ", given.shape());
    early_gates = options.kind == Options::Gru ? 2 * hidden : shape[1];
    const Tensor r = scope.cast(given, computing_type(given.dtype()));
    dispatch<float, double>(r.dtype(), [&]<class T>() {
      const auto pack = [&](int64_t first, int64_t n) {
        Tensor packed(r.dtype(), {shape[0], packed_b_size<T>(scope.isa(), hidden, n)});
        for (int64_t d = 0; d < shape[0]; ++d) {
          pack_b<T>(scope.isa(), {r.data<T>() + (d * shape[1] + first) * hidden, 1, hidden}, hidden,
                    n, packed.data<T>() + d * packed.dim(1));
        }
        return packed;
      };
      early = pack(0, early_gates), late = pack(early_gates, shape[1] - early_gates);
    });
  }

  int64_t hidden = 0, early_gates = 0;
  Tensor early, late;
};

template <class T>
class Sequences {
 public:
  Sequences(Context& ctx, const Options& options, const Weights& w, const PackedRecurrence& r)
      : ctx_(ctx),
        options_(options),
        r_(r),
        loops_(OL_SIMD(ctx.isa(), cell_loops<T>)()),
        tuning_(GemmTuning::of(ctx)),
        steps_(ctx.input(kX).dim(options.batch_first)),
        batch_(ctx.input(kX).dim(!options.batch_first)),
        directions_(options.directions),
        hidden_(r.hidden),
        width_(options.kind * hidden_) {
    bias_ = optional(kBias, {directions_, 2 * width_});
    peepholes_ = optional(kPeepholes, {directions_, 3 * hidden_});
    read_lengths();
    h_ = initial_state(kInitialH);
    if (options.kind == Options::Lstm) c_ = initial_state(kInitialC);
    if (ctx.has_output(0)) {
      const Shape shape = options.batch_first ? Shape{batch_, steps_, directions_, hidden_}
                                              : Shape{steps_, directions_, batch_, hidden_};
      y_ = ctx.output(0, dtype_of<T>, shape).template data<T>();
    }
    project_inputs(w);
  }

  void run() {
    const int64_t parts = std::max<int64_t>(
        1, std::min(ceil_div(ctx_.threads(), directions_), batch_ / kFewestRowsPerTask));
    const int64_t tasks = h_.size() > 0 ? directions_ * parts : 0;
    runs_tasks_ = ctx_.threads() > 1 && tasks >= std::max<int64_t>(2, tuning_.minimum_tasks) &&
                  1.0 * gates_.size() * hidden_ >= kWorkForThreads;
    if (runs_tasks_) {
      ctx_.parallel_tasks(tasks, [&](int64_t task, int) {
        run_rows(task / parts, batch_ * (task % parts) / parts,
                 batch_ * (task % parts + 1) / parts);
      });
    } else if (tasks > 0) {
      for (int64_t direction = 0; direction < directions_; ++direction)
        run_rows(direction, 0, batch_);
    }
    if (ctx_.has_output(1)) ctx_.set_output(1, h_);
    if (ctx_.has_output(2)) ctx_.set_output(2, c_);
  }

 private:
  const T* optional(Input input, const Shape& shape) const {
    const Tensor* tensor = ctx_.optional_input(input);
    OL_CHECK(!tensor || tensor->shape() == shape, "input ", static_cast<int>(input),
             " must have the shape ", shape, ", not ", tensor->shape());
    return tensor ? tensor->data<T>() : nullptr;
  }

  Tensor initial_state(Input input) const {
    const Shape shape = options_.batch_first ? Shape{batch_, directions_, hidden_}
                                             : Shape{directions_, batch_, hidden_};
    return optional(input, shape) ? ctx_.input(input).clone() : Tensor::zeros(dtype_of<T>, shape);
  }

  void read_lengths() {
    const Tensor* lengths = ctx_.optional_input(kLengths);
    if (!lengths) return;
    OL_CHECK(lengths->shape() == Shape{batch_}, "sequence_lens must have ", batch_, " values");
    lengths_ = lengths->data<int32_t>();
    for (int64_t b = 0; b < batch_; ++b) {
      OL_CHECK(lengths_[b] >= 0 && lengths_[b] <= steps_, "the sequence length ", lengths_[b],
               " is outside [0, ", steps_, "]");
    }
  }

  void project_inputs(const Weights& w) {
    const Tensor& x = ctx_.input(kX);
    const int64_t k = x.dim(2), rows = checked_mul(steps_, batch_);
    const Shape shape{directions_, width_, k};
    OL_CHECK(w.shape(ctx_) == shape, "W must have the shape ", shape, ", not ", w.shape(ctx_));
    gates_ = Tensor(dtype_of<T>, {directions_, rows, width_});
    Scratch<T> biases(directions_ * width_);
    for (int64_t d = 0; d < directions_ && bias_; ++d) {
      const T* pair = bias_ + 2 * d * width_;
      for (int64_t j = 0; j < width_; ++j)
        biases[d * width_ + j] = pair[j] + (j < r_.early_gates ? pair[width_ + j] : 0);
    }
    const auto locate = [&](Product<T>& p) {
      p.b = w.matrix<T>(ctx_, p.item, k, width_);
      p.c = gates_.data<T>() + p.item * rows * width_;
      if (bias_) p.epilogue.column_bias = biases.data() + p.item * width_;
    };
    gemm_batch<T>(ctx_, directions_,
                  {.m = rows, .n = width_, .k = k, .a = {x.data<T>(), k}, .c_stride = width_},
                  locate, tuning_);
  }

  // The batch items [first, first + count) in one direction, and where their rows are.
  struct Rows {
    int64_t direction, first, count;
    Cell cell;
    T *h, *c, *gates;
    int64_t state_stride, gates_stride;
    T* scratch;
  };

  void run_rows(int64_t direction, int64_t first, int64_t end) {
    const bool batch_first = options_.batch_first;
    const int64_t state =
        (batch_first ? first * directions_ + direction : direction * batch_ + first) * hidden_;
    Scratch<T> scratch(options_.kind == Options::Gru ? 2 * (end - first) * hidden_ : 0);
    Rows rows{direction,
              first,
              end - first,
              options_.cells[direction],
              h_.data<T>() + state,
              c_.defined() ? c_.data<T>() + state : nullptr,
              nullptr,
              (batch_first ? directions_ : 1) * hidden_,
              (batch_first ? steps_ : 1) * width_,
              scratch.data()};
    rows.cell.hidden = hidden_;
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t t = options_.runs_backwards(direction) ? steps_ - 1 - step : step;
      rows.gates = gates_.data<T>() + (direction * steps_ * batch_ +
                                       (batch_first ? first * steps_ + t : t * batch_ + first)) *
                                          width_;
      advance(rows, t);
      for (int64_t i = 0; i < rows.count && y_; ++i) {
        const int64_t b = first + i;
        T* y = y_ + (batch_first ? (b * steps_ + t) * directions_ + direction
                                 : (t * directions_ + direction) * batch_ + b) *
                        hidden_;
        is_live(b, t) ? std::copy_n(rows.h + i * rows.state_stride, hidden_, y)
                      : std::fill_n(y, hidden_, T{});
      }
    }
    // As in onnxruntime, an empty sequence ends in zeros rather than in its initial state.
    for (int64_t i = 0; i < rows.count; ++i) {
      if (is_live(first + i, 0)) continue;
      std::fill_n(rows.h + i * rows.state_stride, hidden_, T{});
      if (rows.c) std::fill_n(rows.c + i * rows.state_stride, hidden_, T{});
    }
  }

  bool is_live(int64_t item, int64_t t) const { return !lengths_ || t < lengths_[item]; }

  void multiply(const Rows& rows, Matrix<T> a, const Tensor& packed, int64_t n, T* c,
                int64_t c_stride, const Epilogue<T>& epilogue) {
    const Product<T> product{
        rows.count,
        n,
        hidden_,
        a,
        packed_matrix(packed.data<T>() + rows.direction * packed.dim(1), hidden_),
        c,
        c_stride,
        epilogue};
    if (!runs_tasks_) return gemm(ctx_, product, tuning_);
    gemm_serial(ctx_.isa(), product, tuning_);
  }

  void advance(const Rows& rows, int64_t t) {
    multiply(rows, {rows.h, rows.state_stride}, r_.early, r_.early_gates, rows.gates,
             rows.gates_stride, {.addend = rows.gates, .addend_stride = rows.gates_stride});
    if (options_.kind == Options::Gru) return advance_gru(rows, t);
    const T* peepholes = peepholes_ ? peepholes_ + rows.direction * 3 * hidden_ : nullptr;
    for (int64_t i = 0; i < rows.count; ++i) {
      if (!is_live(rows.first + i, t)) continue;
      T *gates = rows.gates + i * rows.gates_stride, *h = rows.h + i * rows.state_stride;
      rows.c ? loops_.lstm(rows.cell, gates, peepholes, rows.c + i * rows.state_stride, h)
             : loops_.rnn(rows.cell, gates, h);
    }
  }

  void advance_gru(const Rows& rows, int64_t t) {
    T *reset_h = rows.scratch, *recurrent = rows.scratch + rows.count * hidden_;
    for (int64_t i = 0; i < rows.count; ++i) {
      loops_.gru_gates(rows.cell, rows.gates + i * rows.gates_stride,
                       rows.h + i * rows.state_stride, reset_h + i * hidden_);
    }
    const bool resets_after = options_.resets_after_product;
    multiply(rows,
             resets_after ? Matrix<T>{rows.h, rows.state_stride} : Matrix<T>{reset_h, hidden_},
             r_.late, hidden_, recurrent, hidden_,
             {.column_bias =
                  bias_ ? bias_ + (2 * rows.direction + 1) * width_ + r_.early_gates : nullptr});
    for (int64_t i = 0; i < rows.count; ++i) {
      if (!is_live(rows.first + i, t)) continue;
      loops_.gru_update(rows.cell, rows.gates + i * rows.gates_stride, recurrent + i * hidden_,
                        resets_after, rows.h + i * rows.state_stride);
    }
  }

  Context& ctx_;
  const Options& options_;
  const PackedRecurrence& r_;
  const CellLoops<T>& loops_;
  const GemmTuning tuning_;
  const int64_t steps_, batch_, directions_, hidden_, width_;
  const T *bias_, *peepholes_;
  const int32_t* lengths_ = nullptr;
  Tensor gates_, h_, c_;
  T* y_ = nullptr;
  bool runs_tasks_ = false;  // Otherwise each product may use the threads.
};

class Recurrent : public Kernel {
 public:
  explicit Recurrent(Setup& setup) : options_(setup.node()), w_(setup, kW, true) {
    if (!setup.constant(kR)) return;
    r_ = PackedRecurrence(setup, *setup.constant(kR), options_);
    setup.drop_constant(kR);
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(kX);
    OL_CHECK(x.rank() == 3, "X must have rank 3, not the shape ", x.shape());
    const PackedRecurrence r =
        r_.early.defined() ? r_ : PackedRecurrence(ctx, ctx.input(kR), options_);
    OL_CHECK(options_.hidden_size < 0 || options_.hidden_size == r.hidden, "hidden_size is ",
             options_.hidden_size, " but R is made for ", r.hidden);
    dispatch<float, double>(x.dtype(),
                            [&]<class T>() { Sequences<T>(ctx, options_, w_, r).run(); });
  }

 private:
  Options options_;
  Weights w_;
  PackedRecurrence r_;
};

OL_REGISTER(with_product_types(KernelDef("RNN", 7), {}).create<Recurrent>());
OL_REGISTER(with_product_types(KernelDef("GRU", 7), {}).create<Recurrent>());
OL_REGISTER(with_product_types(KernelDef("LSTM", 7), {}).create<Recurrent>());

}  // namespace
}  // namespace onnx_light
