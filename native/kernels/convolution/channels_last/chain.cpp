#include "kernels/convolution/channels_last/chain.h"

#include <algorithm>

namespace onnx_light {
namespace {

using Links = std::vector<ChainLink>;

int64_t row_size(const ChainLink& link) {
  return link.problem.sweep.columns.output * link.problem.sweep.filters;
}

int64_t rows_read(const SweepAxis& axis, int64_t windows) {
  return (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

// Makes consecutive bands of one image. Each link but the last keeps the rows that the next needs.
class Bands {
 public:
  Bands(const NodeScope& scope, const Links& links, int64_t image, int64_t height)
      : scope_(scope), links_(links), image_(image), kept_(links.size() - 1) {
    for (size_t i = kept_.size(); i-- > 0;) {
      const SweepAxis& axis = links[i + 1].problem.sweep.rows;
      height = std::min(axis.input, rows_read(axis, height));
      kept_[i].rows = Tensor(DType::Float, {height, row_size(links[i])});
    }
  }

  void make(int64_t begin, int64_t end) {
    const PixelConvolution& last = links_.back().problem;
    const int64_t offset = (image_ * last.sweep.rows.output + begin) * row_size(links_.back());
    const float* addend = last.results.addend ? last.results.addend + offset : nullptr;
    make(kept_.size(), begin, end, last.results.y + offset, addend);
  }

 private:
  struct Kept {
    Tensor rows;
    int64_t begin = 0, end = 0;
  };

  void make(size_t index, int64_t begin, int64_t end, float* y, const float* addend) {
    PixelConvolution band = links_[index].problem;
    Sweep& s = band.sweep;
    const int64_t top = s.rows.start + begin * s.rows.stride;
    const int64_t first = std::clamp<int64_t>(top, 0, s.rows.input);
    const int64_t last = std::clamp(top + rows_read(s.rows, end - begin), first, s.rows.input);
    s.x = index ? keep(index - 1, first, last)
                : s.x + (image_ * s.rows.input + first) * s.columns.input * s.channels;
    s.images = 1, s.rows.input = last - first, s.rows.start = top - first;
    s.rows.windows = s.rows.output = end - begin;
    band.results.y = y, band.results.addend = addend;
    links_[index].layer->run(scope_, band);
  }

  const float* keep(size_t index, int64_t begin, int64_t end) {
    Kept& kept = kept_[index];
    float* rows = kept.rows.data<float>();
    const int64_t size = row_size(links_[index]), reused = std::max<int64_t>(0, kept.end - begin);
    if (reused) {
      __builtin_memmove(rows, rows + (begin - kept.begin) * size, reused * size * sizeof(float));
    }
    if (begin + reused < end) make(index, begin + reused, end, rows + reused * size, nullptr);
    kept.begin = begin, kept.end = end;
    return rows;
  }

  const NodeScope& scope_;
  const Links& links_;
  int64_t image_;
  std::vector<Kept> kept_;
};

void run_whole(const NodeScope& scope, const Links& links) {
  Tensor x;
  for (const ChainLink& link : links) {
    PixelConvolution problem = link.problem;
    Tensor y;
    if (&link != &links.back()) {
      y = Tensor(DType::Float, {window_count(problem.sweep), problem.sweep.filters});
      problem.results.y = y.data<float>();
    }
    if (x.defined()) problem.sweep.x = x.data<float>();
    link.layer->run(scope, problem);
    x = std::move(y);
  }
}

}  // namespace

void run_chain(const NodeScope& scope, const Links& links) {
  // In floats: the largest image between two links, and all that one more row of results needs.
  double largest = 0, per_row = 0, rows_per_row = 1;
  for (size_t i = links.size() - 1; i-- > 0;) {
    const Sweep& s = links[i].problem.sweep;
    rows_per_row *= links[i + 1].problem.sweep.rows.stride;
    per_row += rows_per_row * row_size(links[i]);
    largest = std::max(largest, 1.0 * window_count(s) * s.filters);
  }
  if (largest < kSmallestBandedImage) return run_whole(scope, links);

  const GemmTuning tuning = GemmTuning::of(scope);
  const Sweep& last = links.back().problem.sweep;
  const int64_t height = last.rows.output, rows = last.images * height;
  const int64_t band = std::max(1.0, 2.0 * tuning.tile_n * tuning.tile_k / per_row);
  const int64_t tasks = scope.threads() >= tuning.minimum_tasks ? scope.threads() : 1;
  scope.parallel_tasks(tasks, [&](int64_t task, int) {
    for (int64_t at = rows * task / tasks, end = rows * (task + 1) / tasks; at < end;) {
      const int64_t top = at % height, count = std::min(height - top, end - at);
      const int64_t pieces = ceil_div(count, band);
      Bands bands(scope, links, at / height, ceil_div(count, pieces));
      for (int64_t i = 0; i < pieces; ++i) {
        bands.make(top + count * i / pieces, top + count * (i + 1) / pieces);
      }
      at += count;
    }
  });
}

}  // namespace onnx_light
