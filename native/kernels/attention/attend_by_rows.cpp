#include <algorithm>

#include "kernels/attention/attend_methods.h"
#include "kernels/attention/score_loops.h"
#include "kernels/linalg/gemm.h"

namespace onnx_light {
namespace {

// Attention for the queries of one batch item.
template <class T>
class RowAttender {
 public:
  RowAttender(Isa isa, const AttentionProblem& p, bool heads_as_rows, int64_t tile, int64_t batch)
      : isa_(isa),
        p_(p),
        loops_(OL_SIMD(isa, score_loops<T>)()),
        heads_as_rows_(heads_as_rows),
        tile_(tile),
        batch_(batch),
        visibility_(p, batch),
        // A cache line more, so that the rows of a strip do not all fall into one set.
        stride_(round_up(p.k.rows, 64) + 64 / sizeof(T)),
        scores_(checked_mul(tile, stride_)),
        factors_(tile) {}

  void run(int64_t head, int64_t first_row) {
    const int64_t kv_head = head / (p_.q.heads / p_.k.heads);
    const int64_t rows = std::min(tile_, p_.q.rows - first_row);
    const KeyRange seen{visible(first_row).first, visible(first_row + rows - 1).end};
    const KeyRange keys = p_.scores.tensor.defined() ? KeyRange{0, p_.k.rows} : seen;

    gemm_serial<T>(isa_, {.m = rows,
                          .n = keys.size(),
                          .k = p_.k.width,
                          .a = {p_.q.at<T>(batch_, head, first_row), p_.q.row_stride},
                          .b = {p_.k.at<T>(batch_, kv_head, keys.first), 1, p_.k.row_stride},
                          .c = scores_.data() + keys.first,
                          .c_stride = stride_,
                          .epilogue = {.alpha = static_cast<T>(p_.scale)}});
    // In two passes, so that no row's exponentials wait for its maximum.
    for (int64_t i = 0; i < rows; ++i) {
      factors_[i] = adjust(scores_.data() + i * stride_, keys, head, first_row + i);
    }
    for (int64_t i = 0; i < rows; ++i) {
      factors_[i] = weigh(scores_.data() + i * stride_, factors_[i], keys, head, first_row + i);
    }
    T* y = p_.y.at<T>(batch_, head, first_row);
    gemm_serial<T>(isa_, {.m = rows,
                          .n = p_.v.width,
                          .k = seen.size(),
                          .a = {scores_.data() + seen.first, stride_},
                          .b = {p_.v.at<T>(batch_, kv_head, seen.first), p_.v.row_stride},
                          .c = y,
                          .c_stride = p_.y.row_stride});
    for (int64_t i = 0; i < rows; ++i)
      loops_.scale(y + i * p_.y.row_stride, p_.v.width, factors_[i]);
  }

 private:
  static constexpr T kLowest = -__builtin_inf();

  KeyRange visible(int64_t row) const { return visibility_.of(heads_as_rows_ ? 0 : row); }

  // Caps and masks a row of scores, and returns the largest.
  T adjust(T* row, KeyRange computed, int64_t head, int64_t query) {
    const KeyRange seen = visible(query);
    show(ScoreStage::Product, row, head, query);
    if (p_.softcap > 0) loops_.cap(row + computed.first, computed.size(), p_.softcap);
    show(ScoreStage::Capped, row, head, query);
    if (p_.mask.tensor.defined()) {
      const T* mask = p_.mask.at<T>(batch_, head, query) + visibility_.first_mask_column();
      loops_.add_mask(row + seen.first, seen.size(), mask + seen.first, p_.replacing);
    }
    if (shows(ScoreStage::Masked)) fill_outside(row, computed, seen, p_.hidden_score);
    show(ScoreStage::Masked, row, head, query);
    return loops_.largest(row + seen.first, seen.size());
  }

  // Turns the row into weights, and returns the factor that makes their sum one.
  T weigh(T* row, T largest, KeyRange computed, int64_t head, int64_t query) {
    KeyRange seen = visible(query);
    const T sink = p_.sinks ? p_.sinks[heads_as_rows_ ? head * p_.q.rows + query : head] : kLowest;
    largest = std::max(largest, sink);
    if (largest == kLowest) largest = 0;
    T sum = loops_.exponentiate(row + seen.first, seen.size(), largest);
    if (p_.sinks) sum += __builtin_exp(sink - largest);
    if (sum != sum && p_.drops_nan_weights) seen.end = seen.first, sum = 1;
    const T factor = sum == 0 ? p_.blind_result : 1 / sum;
    fill_outside(row, computed, seen, 0);
    if (!shows(ScoreStage::Probabilities)) return factor;
    loops_.scale(row + seen.first, seen.size(), factor);
    show(ScoreStage::Probabilities, row, head, query);
    return 1;
  }

  bool shows(ScoreStage stage) const { return p_.scores.tensor.defined() && p_.stage == stage; }
  void show(ScoreStage stage, const T* row, int64_t head, int64_t query) const {
    if (shows(stage)) std::copy_n(row, p_.k.rows, p_.scores.at<T>(batch_, head, query));
  }

  static void fill_outside(T* row, KeyRange outer, KeyRange inner, T value) {
    std::fill(row + outer.first, row + inner.first, value);
    std::fill(row + inner.end, row + outer.end, value);
  }

  const Isa isa_;
  const AttentionProblem& p_;
  const ScoreLoops<T>& loops_;
  const bool heads_as_rows_;
  const int64_t tile_, batch_;
  const Visibility visibility_;
  const int64_t stride_;
  Scratch<T> scores_, factors_;
};

}  // namespace

void attend_by_rows(Isa isa, const AttentionProblem& p, bool heads_as_rows, QueryTiles tiles,
                    int64_t begin, int64_t end) {
  const int64_t per_item = p.q.heads * tiles.per_head;
  dispatch<float, double>(p.q.tensor.dtype(), [&]<class T>() {
    for (int64_t i = begin; i < end;) {
      RowAttender<T> attender(isa, p, heads_as_rows, tiles.rows, i / per_item);
      for (const int64_t stop = std::min(end, round_up(i + 1, per_item)); i < stop; ++i) {
        attender.run(i % per_item / tiles.per_head, i % tiles.per_head * tiles.rows);
      }
    }
  });
}

}  // namespace onnx_light
