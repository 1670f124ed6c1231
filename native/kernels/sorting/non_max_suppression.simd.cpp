#include "kernels/reduction/lanes.h"

namespace onnx_light {

struct Box {
  float x_min, y_min, x_max, y_max, area;
};

// The boxes that are selected so far, as an array for each field.
struct BoxColumns {
  float *x_min, *y_min, *x_max, *y_max, *area;
  int64_t count;
};

// Whether the intersection over union of `box` with any of `others` exceeds the threshold.
OL_SIMD_DECLARE(bool overlaps_any(const Box& box, const BoxColumns& others, float threshold));

}  // namespace onnx_light

namespace onnx_light::OL_ISA {

[[gnu::flatten]] bool overlaps_any(const Box& box, const BoxColumns& others, float threshold) {
  const auto overlaps = [&](int64_t i, auto... count) {
    const auto at = [&](const float* field) { return load_some(field + i, count...); };
    const Floats width =
        min(at(others.x_max), splat(box.x_max)) - max(at(others.x_min), splat(box.x_min));
    const Floats height =
        min(at(others.y_max), splat(box.y_max)) - max(at(others.y_min), splat(box.y_min));
    const Floats shared = (width > 0) & (height > 0) ? width * height : Floats{};
    return any(shared / (at(others.area) + box.area - shared) > threshold);
  };
  int64_t i = 0;
  for (; i + kLanes<float> <= others.count; i += kLanes<float>) {
    if (overlaps(i)) return true;
  }
  return i < others.count && overlaps(i, others.count - i);
}

}  // namespace onnx_light::OL_ISA

#if OL_ONCE
#include "core/kernel.h"
#include "kernels/sorting/order.h"

namespace onnx_light {
namespace {

struct Rules {
  bool is_centered;
  int64_t limit;  // Of boxes for each batch and class.
  float iou_threshold;
  bool has_score_threshold;
  float score_threshold;
};

// An optional scalar input; an empty tensor counts as omitted.
const Tensor* parameter(const Context& ctx, int index) {
  const Tensor* tensor = ctx.optional_input(index);
  return tensor && tensor->size() > 0 ? tensor : nullptr;
}

Rules read_rules(const Context& ctx, int64_t boxes) {
  const Tensor *limit = parameter(ctx, 2), *iou = parameter(ctx, 3), *score = parameter(ctx, 4);
  const int64_t format = ctx.node().get_int("center_point_box", 0);
  OL_CHECK(format == 0 || format == 1, "center_point_box must be 0 or 1, not ", format);
  const float threshold = iou ? iou->to_double() : 0;
  OL_CHECK(threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, not ", threshold);
  return {.is_centered = format == 1,
          .limit = limit ? std::min(std::max<int64_t>(limit->to_int(), 0), boxes) : 0,
          .iou_threshold = threshold,
          .has_score_threshold = score != nullptr,
          .score_threshold = score ? float(score->to_double()) : 0};
}

Box read_box(const float* v, bool is_centered) {
  Box box = is_centered ? Box{v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2, 0}
                        : Box{std::min(v[1], v[3]), std::min(v[0], v[2]), std::max(v[1], v[3]),
                              std::max(v[0], v[2]), 0};
  box.area = (box.x_max - box.x_min) * (box.y_max - box.y_min);
  return box;
}

// The working memory and the steps for one class at a time.
class Selector {
 public:
  Selector(Isa isa, const Rules& rules, int64_t boxes)
      : isa_(isa),
        rules_(rules),
        boxes_(boxes),
        keys_(boxes),
        ranker_(isa, sizeof(float), boxes),
        fields_(5 * rules.limit) {}

  // Writes the numbers of the selected boxes, and returns how many there are.
  int64_t select(const float* boxes, const float* scores, int64_t* selected) {
    const auto field = [this](int index) { return fields_.data() + index * rules_.limit; };
    BoxColumns kept = {field(0), field(1), field(2), field(3), field(4), 0};
    make_keys(isa_, DType::Float, scores, boxes_, true, keys_.data());
    // The limit is usually reached among the best few, so the others are ranked only on demand.
    const int64_t* order = nullptr;
    for (int64_t i = 0, ranked = 0; i < boxes_ && kept.count < rules_.limit; ++i) {
      if (i == ranked) {
        ranked = std::min(boxes_, std::max(2 * rules_.limit, 4 * ranked));
        order = ranker_.least(keys_.data(), boxes_, ranked);
      }
      const float score = scores[order[i]];
      if (rules_.has_score_threshold && score <= rules_.score_threshold) break;
      if (rules_.has_score_threshold && !(score > rules_.score_threshold)) continue;  // NaN.
      const Box box = read_box(boxes + 4 * order[i], rules_.is_centered);
      if (OL_SIMD(isa_, overlaps_any)(box, kept, rules_.iou_threshold)) continue;
      selected[kept.count] = order[i];
      append(kept, box);
    }
    return kept.count;
  }

 private:
  static void append(BoxColumns& kept, const Box& box) {
    const int64_t at = kept.count++;
    kept.x_min[at] = box.x_min, kept.x_max[at] = box.x_max;
    kept.y_min[at] = box.y_min, kept.y_max[at] = box.y_max;
    kept.area[at] = box.area;
  }

  Isa isa_;
  Rules rules_;
  int64_t boxes_;
  Scratch<int32_t> keys_;
  Ranker ranker_;
  Scratch<float> fields_;
};

void non_max_suppression(Context& ctx) {
  const Tensor &boxes = ctx.input(0), &scores = ctx.input(1);
  OL_CHECK(scores.rank() == 3 && boxes.shape() == Shape({scores.dim(0), scores.dim(2), 4}),
           "the boxes must be [batches, boxes, 4] and the scores [batches, classes, boxes], not ",
           boxes.shape(), " and ", scores.shape());
  const int64_t classes = scores.dim(1), count = scores.dim(2);
  const Rules rules = read_rules(ctx, count);
  const int64_t lists = rules.limit > 0 ? scores.dim(0) * classes : 0;
  Scratch<int64_t> selected(lists * rules.limit), lengths(lists);
  ctx.parallel_for(lists, count, [&](int64_t begin, int64_t end) {
    Selector selector(ctx.isa(), rules, count);
    for (int64_t list = begin; list < end; ++list) {
      lengths[list] = selector.select(boxes.data<float>() + list / classes * count * 4,
                                      scores.data<float>() + list * count,
                                      selected.data() + list * rules.limit);
    }
  });
  int64_t total = 0;
  for (int64_t list = 0; list < lists; ++list) total += lengths[list];
  int64_t* row = ctx.output(0, DType::Int64, {total, 3}).data<int64_t>();
  for (int64_t list = 0; list < lists; ++list) {
    for (int64_t i = 0; i < lengths[list]; ++i, row += 3) {
      row[0] = list / classes, row[1] = list % classes, row[2] = selected[list * rules.limit + i];
    }
  }
}

OL_REGISTER(
    KernelDef("NonMaxSuppression", 10).types(DType::Float).parallel(4096).run(non_max_suppression));

}  // namespace
}  // namespace onnx_light
#endif
