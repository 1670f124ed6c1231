#include "kernels/attention/attend.h"

#include <algorithm>

#include "kernels/attention/score_loops.h"
#include "kernels/linalg/gemm_tiles.h"

namespace onnx_light {
namespace {

constexpr const char* kTileQueries = "algorithm.tile_queries";

struct KeyRange {
  int64_t first, end;
  int64_t size() const { return end - first; }
};

// One query for each head, as in decoding: the heads that share keys become the rows of one.
void merge_groups(AttentionProblem& p) {
  const int64_t group = p.q.heads / p.k.heads;
  for (Heads* heads : {&p.q, &p.y, &p.mask, &p.scores}) {
    heads->heads = p.k.heads, heads->rows = group;
    heads->row_stride = heads->head_stride, heads->head_stride *= group;
  }
}

// Attention for runs of queries, on one thread.
template <class T>
class Attender {
 public:
  Attender(Isa isa, const AttentionProblem& p, bool rows_share_position, int64_t tile)
      : isa_(isa),
        p_(p),
        loops_(OL_SIMD(isa, score_loops<T>)()),
        tile_(tile),
        width_(panel_width<T>(isa)),
        position_step_(rows_share_position ? 0 : 1),
        packs_(p.q.rows > kFewRows),
        // A cache line more, so that the rows of a strip do not all fall into one set.
        stride_(round_up(p.k.rows, width_) + 64 / sizeof(T)),
        scores_(checked_mul(tile, stride_)),
        factors_(tile),
        packed_k_(packs_ ? packed_b_size<T>(isa, p.k.width, p.k.rows) : 0),
        packed_v_(packs_ ? packed_b_size<T>(isa, p.v.rows, p.v.width) : 0) {}

  void run(int64_t batch, int64_t head, int64_t first_row) {
    const int64_t kv_head = head / (p_.q.heads / p_.k.heads);
    if (batch != batch_ || kv_head != kv_head_) turn_to(batch, kv_head);
    const int64_t rows = std::min(tile_, p_.q.rows - first_row);
    KeyRange keys{visible(first_row).first / width_ * width_, visible(first_row + rows - 1).end};
    if (p_.scores.tensor.defined()) keys = {0, p_.k.rows};

    gemm_serial<T>(isa_,
                   {.m = rows,
                    .n = keys.size(),
                    .k = p_.k.width,
                    .a = {p_.q.at<T>(batch, head, first_row), p_.q.row_stride},
                    .b = advanced(k_, keys.first * (packs_ ? k_.row_stride : k_.column_stride)),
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
    T* y = p_.y.at<T>(batch, head, first_row);
    gemm_serial<T>(isa_, {.m = rows,
                          .n = p_.v.width,
                          .k = keys.size(),
                          .a = {scores_.data() + keys.first, stride_},
                          .b = advanced(v_, keys.first * (packs_ ? width_ : v_.row_stride)),
                          .c = y,
                          .c_stride = p_.y.row_stride});
    for (int64_t i = 0; i < rows; ++i)
      loops_.scale(y + i * p_.y.row_stride, p_.v.width, factors_[i]);
  }

 private:
  static Matrix<T> advanced(Matrix<T> matrix, int64_t elements) {
    matrix.data += elements;
    return matrix;
  }

  void turn_to(int64_t batch, int64_t kv_head) {
    batch_ = batch, kv_head_ = kv_head;
    key_count_ = p_.k.rows, first_position_ = p_.first_position;
    if (p_.key_counts) {
      key_count_ = p_.key_counts[batch];
      first_position_ = key_count_ - (position_step_ ? p_.q.rows : 1);
    }
    if (p_.mask.tensor.defined()) key_count_ = std::min(key_count_, p_.mask.width);
    k_ = {p_.k.at<T>(batch, kv_head, 0), 1, p_.k.row_stride};
    v_ = {p_.v.at<T>(batch, kv_head, 0), p_.v.row_stride, 1};
    if (!packs_) return;
    const int64_t keys = p_.scores.tensor.defined() ? p_.k.rows : key_count_;
    k_ = pack_b(isa_, k_, p_.k.width, keys, packed_k_.data());
    v_ = pack_b(isa_, v_, keys, p_.v.width, packed_v_.data());
  }

  KeyRange visible(int64_t row) const {
    const int64_t position = first_position_ + row * position_step_;
    const auto within = [&](int64_t key) {
      return std::max<int64_t>(0, std::min(key, key_count_));
    };
    return {p_.left < 0 || p_.left >= position ? 0 : within(position - p_.left),
            p_.right < 0 || p_.right >= key_count_ - position ? key_count_
                                                              : within(position + p_.right + 1)};
  }

  // Caps and masks a row of scores, and returns the largest.
  T adjust(T* row, KeyRange computed, int64_t head, int64_t query) {
    const KeyRange seen = visible(query);
    show(ScoreStage::Product, row, head, query);
    if (p_.softcap > 0) loops_.cap(row + computed.first, computed.size(), p_.softcap);
    show(ScoreStage::Capped, row, head, query);
    if (p_.mask.tensor.dtype() == DType::Bool) {
      loops_.select(row + seen.first, seen.size(),
                    p_.mask.at<uint8_t>(batch_, head, query) + seen.first);
    } else if (p_.mask.tensor.defined()) {
      loops_.add_mask(row + seen.first, seen.size(),
                      p_.mask.at<T>(batch_, head, query) + seen.first);
    }
    if (shows(ScoreStage::Masked)) fill_outside(row, computed, seen, -__builtin_inf());
    show(ScoreStage::Masked, row, head, query);
    return loops_.largest(row + seen.first, seen.size());
  }

  // Turns the row into weights, and returns the factor that makes their sum one.
  T weigh(T* row, T largest, KeyRange computed, int64_t head, int64_t query) {
    const KeyRange seen = visible(query);
    const T sum = loops_.exponentiate(row + seen.first, seen.size(), largest);
    const T factor = sum == 0 ? 0 : 1 / sum;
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
  const int64_t tile_, width_, position_step_;
  const bool packs_;
  const int64_t stride_;
  Scratch<T> scores_, factors_, packed_k_, packed_v_;
  int64_t batch_ = -1, kv_head_ = -1, key_count_ = 0, first_position_ = 0;
  Matrix<T> k_, v_;
};

}  // namespace

void attend(const NodeScope& scope, const AttentionProblem& problem) {
  AttentionProblem p = problem;
  if (p.y.tensor.size() == 0 && p.scores.tensor.size() == 0) return;
  const bool merges = p.q.rows == 1;
  if (merges) merge_groups(p);
  const int64_t tile = std::min(p.q.rows, scope.tuning(kTileQueries));
  const int64_t tiles = ceil_div(p.q.rows, tile), heads = p.q.batch * p.q.heads;
  scope.count_tiles(heads * tiles);
  // A task is a run of tiles, so that it packs the keys of a head once. Reading a key costs about
  // as much as eight more queries, and a vector does sixteen multiply-adds in an element's time.
  const int64_t elements_each = checked_mul((tile + 8) * (p.k.width + p.v.width), p.k.rows) / 16;
  dispatch<float, double>(p.q.tensor.dtype(), [&]<class T>() {
    scope.parallel_for(heads * tiles, elements_each, [&](int64_t begin, int64_t end) {
      Attender<T> attender(scope.isa(), p, merges, tile);
      for (int64_t i = begin; i < end; ++i) {
        attender.run(i / tiles / p.q.heads, i / tiles % p.q.heads, i % tiles * tile);
      }
    });
  });
}

KernelDef with_attention_tuning(KernelDef definition) {
  return definition.parallel(16384).tunable({kTileQueries, 8 * kStripRows, 1, 1 << 16});
}

}  // namespace onnx_light
