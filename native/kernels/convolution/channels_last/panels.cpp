#include "kernels/convolution/channels_last/panels.h"

#include <algorithm>

#include "kernels/shape/strided_copy.h"

namespace onnx_light {

FilterPanels::FilterPanels(const NodeScope& scope, const Tensor& w, int64_t group_count)
    : groups(group_count),
      filters(w.dim(0) / groups),
      channels(w.dim(1)),
      taps(w.shape().product(2, w.rank())) {
  const PanelShape shape = OL_SIMD(scope.isa(), panel_shape)();
  lanes_ = shape.lanes, vectors_ = ceil_div(filters, lanes_);
  count = ceil_div(vectors_, shape.most_vectors), widest = ceil_div(vectors_, count) * lanes_;
  const int64_t depth = taps * channels;
  values_ = Tensor(DType::Float, {groups, vectors_ * lanes_, depth});
  for (int64_t index = 0; index < groups * count; ++index) {
    const Panel p = panel(index / count, index % count);
    const Tensor part = w.view((index / count * filters + p.first) * depth, {p.filters, depth});
    const Tensor rows = transpose(scope, part, {1, 0});
    const float* row = rows.data<float>();
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap, row += p.filters) {
        float* target =
            values_.raw<float>() + p.slot * depth + (tap * channels + channel) * p.width;
        std::fill(std::copy_n(row, p.filters, target), target + p.width, 0.0f);
      }
    }
  }
}

FilterPanels::Panel FilterPanels::panel(int64_t group, int64_t index) const {
  const int64_t first = vectors_ * index / count * lanes_;
  const int64_t width = vectors_ * (index + 1) / count * lanes_ - first;
  return {first, std::min(width, filters - first), width, group * vectors_ * lanes_ + first};
}

FilterPanels FilterPanels::transformed(Isa isa) const {
  FilterPanels result = *this;
  result.taps = kSquareTerms;
  result.values_ = Tensor(DType::Float, {groups, vectors_ * lanes_, kSquareTerms * channels});
  for (int64_t index = 0; index < groups * count; ++index) {
    const Panel p = panel(index / count, index % count);
    float* terms = result.values_.raw<float>() + p.slot * kSquareTerms * channels;
    OL_SIMD(isa, transform_weights)(weights(p), channels * p.width, terms);
  }
  return result;
}

Tensor FilterPanels::by_slots(const Tensor* values) const {
  Tensor result = Tensor::zeros(DType::Float, {groups, vectors_ * lanes_});
  for (int64_t group = 0; values && group < groups; ++group) {
    std::copy_n(values->data<float>() + group * filters, filters,
                result.data<float>() + panel(group, 0).slot);
  }
  return result;
}

}  // namespace onnx_light
