// The types and shapes of what the operators that move data give, and the entries of the short
// lists with which exporters compute shapes.
#include "graph/inference.h"

#include <algorithm>

#include "kernels/shape/arguments.h"
#include "kernels/shape/span.h"

namespace onnx_light {
namespace {

constexpr int64_t kPastAnyAxis = int64_t{1} << 62;

void keep_entries(Inference& f) {
  if (const auto entries = f.entries(0)) f.set_entries(*entries);
}

int64_t known_product(const Shape& sizes) {
  if (sizes.size() == 1) return sizes[0];
  return std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) ? -1 : sizes.product();
}

void shape_of(Inference& f) {
  f.set_type(0, DType::Int64);
  if (!f.has_shape(0)) return f.set_shape(0, {-1});
  const int64_t rank = f.shape(0).size();
  const Span span = clamp_span(f.node.get_int("start", 0), f.node.get_int("end", rank), 1, rank);
  f.set_shape(0, {span.count});
  f.set_entries(f.shape(0).slice(span.first, span.first + span.count));
}

void size_of(Inference& f) {
  f.set_type(0, DType::Int64), f.set_shape(0, {});
  if (f.has_shape(0) && known_product(f.shape(0)) != -1) f.set_entries({known_product(f.shape(0))});
}

// What -1 stands for, once the symbols on both sides have cancelled.
int64_t remaining_size(Shape from, const Shape& others) {
  int64_t divisor = 1, dividend = 1;
  for (int64_t size : others) {
    const int64_t* same = std::ranges::find(from, size);
    if (size < 0 && same == from.end()) return -1;
    size < 0 ? from.erase(same - from.begin()) : void(divisor = checked_mul(divisor, size));
  }
  Shape symbols;
  for (int64_t size : from) {
    size < 0 ? symbols.push_back(size) : void(dividend = checked_mul(dividend, size));
  }
  if (divisor == 0 || dividend % divisor) return -1;
  if (symbols.empty()) return dividend / divisor;
  return symbols.size() == 1 && dividend == divisor ? symbols[0] : -1;
}

void reshape(Inference& f) {
  std::optional<Shape> target = f.entries(1);
  if (!target) return;
  const bool zero_copies = !f.node.get_int("allowzero", 0);
  const Shape from = f.has_shape(0) ? f.shape(0) : Shape();
  int64_t inferred = -1;
  for (int64_t axis = 0; axis < target->size(); ++axis) {
    int64_t& size = (*target)[axis];
    const int64_t copied = axis < from.size() ? from[axis] : -1;
    if (size == -1) inferred = axis;
    if (size == 0 && zero_copies) size = copied;
    // A symbol may turn out to be 0, and then it copies.
    if (size < 0 && (!is_symbol(size) || (zero_copies && size != copied))) size = -1;
  }
  if (inferred >= 0 && f.has_shape(0)) {
    Shape others = *target;
    others.erase(inferred);
    (*target)[inferred] = remaining_size(from, others);
  }
  if (f.has_shape(0) && known_product(from) >= 0 && known_product(*target) >= 0) {
    OL_CHECK(from.product() == target->product(), "the sizes differ");
  }
  f.set_shape(0, *target);
  keep_entries(f);
}

void flatten(Inference& f) {
  if (!f.has_shape(0)) return f.set_shape(0, {-1, -1});
  const Shape& x = f.shape(0);
  int64_t axis = f.node.get_int("axis", 1);
  if (axis != x.size()) axis = normalize_axis(axis, x.size());
  f.set_shape(0, {known_product(x.slice(0, axis)), known_product(x.slice(axis, x.size()))});
}

void squeeze(Inference& f) {
  const auto given = f.argument("axes", 1);
  if (!given || !f.has_shape(0)) return;
  const Shape &x = f.shape(0), axes = normalize_axes(*given, x.size());
  const bool squeezes_all = axes.empty() && !f.has_input(1);
  Shape shape;
  for (int64_t axis = 0; axis < x.size(); ++axis) {
    if (squeezes_all ? x[axis] < 0 : axes.contains(axis) && x[axis] >= 0 && x[axis] != 1) return;
    if (squeezes_all ? x[axis] != 1 : !axes.contains(axis)) shape.push_back(x[axis]);
  }
  f.set_shape(0, shape);
  keep_entries(f);
}

void unsqueeze(Inference& f) {
  const auto given = f.argument("axes", 1);
  if (!given || !f.has_shape(0)) return;
  Shape shape = f.shape(0), axes = normalize_axes(*given, shape.size() + given->size());
  std::ranges::sort(axes);
  for (int64_t axis : axes) shape.insert(axis, 1);
  f.set_shape(0, shape);
  keep_entries(f);
}

void transpose(Inference& f) {
  Shape order = f.node.get_ints("perm");
  if (!f.has_shape(0))
    return order.empty() ? void() : f.set_shape(0, Shape::filled(order.size(), -1));
  const Shape& x = f.shape(0);
  if (order.empty()) std::ranges::reverse(order = all_axes(x.size()));
  OL_CHECK(order.size() == x.size(), "perm has another length");
  Shape shape;
  for (int64_t axis : normalize_axes(order, x.size())) shape.push_back(x[axis]);
  f.set_shape(0, shape);
}

void concat(Inference& f) {
  if (!f.has_shape(0)) return;
  Shape shape = f.shape(0);
  const int64_t axis = normalize_axis(f.node.get_int("axis"), shape.size());
  std::optional<Shape> entries = f.entries(0);
  for (int i = 1; i < std::ssize(f.node.inputs); ++i) {
    const Shape part = f.has_shape(i) ? f.shape(i) : Shape::filled(shape.size(), -1);
    OL_CHECK(part.size() == shape.size(), "the ranks differ");
    shape[axis] = shape[axis] < 0 || part[axis] < 0 ? -1 : checked_add(shape[axis], part[axis]);
    const auto more = entries ? f.entries(i) : std::nullopt;
    more ? entries->append(*more) : entries.reset();
  }
  f.set_shape(0, shape);
  if (entries) f.set_entries(*entries);
}

void split(Inference& f) {
  const int64_t count = f.node.outputs.size();
  for (int i = 0; i < count; ++i) f.set_type(i, f.type(0));
  if (!f.has_shape(0)) return;
  Shape shape = f.shape(0);
  const int64_t axis = normalize_axis(f.node.get_int("axis", 0), shape.size());
  const int64_t extent = shape[axis];
  const auto sizes = f.argument("split", 1);
  const bool is_even = sizes && sizes->empty() && extent >= 0 && count > 0 && extent % count == 0;
  for (int i = 0; i < count; ++i) {
    const bool is_listed = sizes && sizes->size() == count && (*sizes)[i] >= 0;
    shape[axis] = is_even ? extent / count : is_listed ? (*sizes)[i] : -1;
    f.set_shape(i, shape);
  }
}

void slice(Inference& f) {
  auto starts = f.argument("starts", 1), ends = f.argument("ends", 2);
  auto axes = f.argument("axes", 3), steps = f.argument("steps", 4);
  if (!f.has_shape(0)) return;
  Shape shape = f.shape(0);
  if (!axes || (axes->empty() && !starts)) return f.set_shape(0, Shape::filled(shape.size(), -1));
  axes = normalize_axes(axes->empty() ? all_axes(starts->size()) : *axes, shape.size());
  const int64_t count = axes->size();
  if (steps && steps->empty()) steps->resize(count, 1);
  const bool is_known = starts && ends && steps && starts->size() == count &&
                        ends->size() == count && steps->size() == count && !steps->contains(0);
  std::optional<Shape> entries;
  for (int64_t i = 0; i < count; ++i) {
    int64_t& size = shape[(*axes)[i]];
    if (!is_known || size < 0) {
      const bool is_whole =
          is_known && (*starts)[i] == 0 && (*ends)[i] >= kPastAnyAxis && (*steps)[i] == 1;
      if (!is_whole) size = -1;
      continue;
    }
    const Span span = clamp_span((*starts)[i], (*ends)[i], (*steps)[i], size);
    size = span.count;
    if (const auto all = f.entries(0)) {
      entries.emplace();
      for (int64_t k = 0; k < size; ++k) entries->push_back((*all)[span.first + k * (*steps)[i]]);
    }
  }
  f.set_shape(0, shape);
  if (entries) f.set_entries(*entries);
}

void gather(Inference& f) {
  if (!f.has_shape(0) || !f.has_shape(1)) return;
  const Shape& x = f.shape(0);
  const int64_t axis = normalize_axis(f.node.get_int("axis", 0), x.size());
  Shape shape = x.slice(0, axis);
  shape.append(f.shape(1));
  shape.append(x.slice(axis + 1, x.size()));
  f.set_shape(0, shape);
  const auto all = f.entries(0);
  if (auto taken = all ? f.argument("", 1) : std::nullopt) {
    for (int64_t& index : *taken) index = (*all)[normalize_axis(index, all->size())];
    f.set_entries(*taken);
  }
}

void gather_nd(Inference& f) {
  if (!f.has_shape(0) || !f.has_shape(1) || f.shape(1).empty() || f.shape(1).back() < 0) return;
  Shape shape = f.shape(1);
  const int64_t indexed = checked_add(shape.back(), f.node.get_int("batch_dims", 0));
  shape.pop_back();
  shape.append(f.shape(0).slice(indexed, f.shape(0).size()));
  f.set_shape(0, shape);
}

std::optional<Shape> sizes_in(const Inference& f, int index) {
  std::optional<Shape> sizes = f.entries(index);
  for (int64_t i = 0; sizes && i < sizes->size(); ++i) {
    if ((*sizes)[i] < 0 && !is_symbol((*sizes)[i])) (*sizes)[i] = -1;
  }
  return sizes;
}

void expand(Inference& f) {
  const auto sizes = sizes_in(f, 1);
  if (sizes && f.has_shape(0)) f.set_shape(0, f.broadcast(f.shape(0), *sizes));
}

void constant_of_shape(Inference& f) {
  f.set_type(0, f.node.has("value") ? f.node.get_tensor("value").dtype() : DType::Float);
  if (const auto sizes = sizes_in(f, 0)) f.set_shape(0, *sizes);
}

void tile(Inference& f) {
  if (!f.has_shape(0)) return;
  Shape shape = f.shape(0);
  const auto repeats = f.entries(1);
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t times = repeats && repeats->size() == shape.size() ? (*repeats)[axis] : -1;
    if (times != 1) shape[axis] = known_product({shape[axis], times});
  }
  f.set_shape(0, shape);
}

void pad(Inference& f) {
  if (!f.has_shape(0)) return;
  Shape shape = f.shape(0);
  const auto pads = f.argument("pads", 1);
  const bool is_known = pads && !f.has_input(3) && pads->size() == 2 * shape.size();
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t added = is_known ? checked_add((*pads)[axis], (*pads)[axis + shape.size()]) : 0;
    if (is_known && added == 0) continue;
    const bool has_size = is_known && shape[axis] >= 0;
    shape[axis] = has_size ? std::max<int64_t>(checked_add(shape[axis], added), -1) : -1;
  }
  f.set_shape(0, shape);
}

template <Rule Shapes>
void moving(Inference& f) {
  f.set_type(0, f.type(0));
  Shapes(f);
}

void like_indices(Inference& f) {
  if (f.has_shape(1)) f.set_shape(0, f.shape(1));
}

OL_INFER("", "Shape", shape_of);
OL_INFER("", "Size", size_of);
OL_INFER("", "ConstantOfShape", constant_of_shape);
OL_INFER("", "Split", split);
OL_INFER("", "Reshape", moving<reshape>);
OL_INFER("", "Flatten", moving<flatten>);
OL_INFER("", "Squeeze", moving<squeeze>);
OL_INFER("", "Unsqueeze", moving<unsqueeze>);
OL_INFER("", "Transpose", moving<transpose>);
OL_INFER("", "Concat", moving<concat>);
OL_INFER("", "Slice", moving<slice>);
OL_INFER("", "Gather", moving<gather>);
OL_INFER("", "GatherElements", moving<like_indices>);
OL_INFER("", "GatherND", moving<gather_nd>);
OL_INFER("", "Expand", moving<expand>);
OL_INFER("", "Tile", moving<tile>);
OL_INFER("", "Pad", moving<pad>);
OL_INFER("", "Range", [](Inference& f) { f.set_type(0, f.type(0)), f.set_shape(0, {-1}); });
OL_INFER("", "NonZero", [](Inference& f) { f.set_type(0, DType::Int64); });
OL_INFER("", "CenterCropPad Compress DepthToSpace SpaceToDepth",
         [](Inference& f) { f.set_type(0, f.type(0)); });

}  // namespace
}  // namespace onnx_light
