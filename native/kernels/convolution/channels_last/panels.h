// Constant filters, packed once into panels of a few vectors: [group][panel][tap][channel][filter].
#pragma once

#include "core/kernel.h"
#include "kernels/convolution/channels_last/loops.h"

namespace onnx_light {

class FilterPanels {
 public:
  struct Panel {
    int64_t first, filters;  // Within the group.
    int64_t width;           // The filters in whole vectors.
    int64_t slot;            // The widths of all panels before it, in all groups.
  };

  FilterPanels() = default;
  // `weights` is filters x channels x taps, where the taps may be several axes.
  FilterPanels(const NodeScope& scope, const Tensor& weights, int64_t groups);

  bool defined() const { return values_.defined(); }
  // With Winograd's 36 terms in place of nine taps.
  FilterPanels transformed(Isa isa) const;
  // A value for each filter, or none for zeros, laid out by slots.
  Tensor by_slots(const Tensor* values) const;

  Panel panel(int64_t group, int64_t index) const;
  const float* weights(const Panel& panel) const {
    return values_.raw<float>() + panel.slot * taps * channels;
  }

  int64_t groups = 0, filters = 0, channels = 0, taps = 0;  // The last three of one group.
  int64_t count = 0, widest = 0;                            // Of one group's panels.

 private:
  int64_t lanes_ = 0, vectors_ = 0;
  Tensor values_;
};

}  // namespace onnx_light
