// Unique. Each slice becomes a row of integer keys; a hash table finds the distinct rows, and only
// those are sorted. All NaNs count as one value, which sorts last.
#include <algorithm>

#include "core/kernel.h"
#include "kernels/reduction/axis_split.h"
#include "kernels/sorting/order.h"

namespace onnx_light {
namespace {

Tensor string_keys(const Tensor& x) {
  const std::string* text = x.data<std::string>();
  Scratch<int64_t> order(x.size());
  for (int64_t i = 0; i < x.size(); ++i) order[i] = i;
  std::sort(order.data(), order.data() + x.size(),
            [text](int64_t a, int64_t b) { return text[a] < text[b]; });
  Tensor keys(DType::Int64, x.shape());
  for (int64_t i = 0, rank = 0; i < x.size(); ++i) {
    rank += i > 0 && text[order[i]] != text[order[i - 1]];
    keys.raw<int64_t>()[order[i]] = rank;
  }
  return keys;
}

// INT64, in the order of the elements of `x`: one for each, or two for a complex number.
Tensor element_keys(const Context& ctx, const Tensor& x) {
  if (x.dtype() == DType::String) return string_keys(x);
  const DType part = x.dtype() == DType::Complex64 ? DType::Float : DType::Double;
  const Tensor numbers = kComplex.contains(x.dtype()) ? Tensor::borrow(part, {x.size(), 2}, x.raw())
                                                      : comparable(ctx, x);
  if (kIntegers.contains(numbers.dtype())) return ctx.cast(numbers, DType::Int64);
  Tensor keys(numbers.item_size() == 4 ? DType::Int32 : DType::Int64, numbers.shape());
  make_keys(ctx.isa(), numbers.dtype(), numbers.raw(), numbers.size(), false, keys.raw());
  return ctx.cast(keys, DType::Int64);
}

// The slices at `positions` along the axis, or the first `count` if that is null. In memory they
// are [outer, count, inner], or with `slices_first` [count, outer, inner].
Tensor take_slices(const Tensor& x, AxisSplit split, const int64_t* positions, int64_t count,
                   bool slices_first) {
  Tensor y(x.dtype(), {split.outer, count, split.inner});
  if (y.size() == 0) return y;
  const int64_t bytes = split.inner * x.item_size();
  for (int64_t slab = 0; slab < split.outer; ++slab) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t source = slab * split.length + (positions ? positions[i] : i);
      const int64_t target = slices_first ? i * split.outer + slab : slab * count + i;
      copy_elements(x.dtype(), x.raw() + source * bytes, y.raw() + target * bytes, split.inner);
    }
  }
  return y;
}

// Numbers the distinct rows in the order in which they first occur.
class DistinctRows {
 public:
  DistinctRows(const int64_t* keys, int64_t rows, int64_t width)
      : keys_(keys), width_(width), first_rows_(rows) {
    resize(kFirstSlots);
  }

  int64_t count() const { return count_; }
  int64_t first_row(int64_t number) const { return first_rows_[number]; }
  const int64_t* keys_of(int64_t number) const { return keys_ + first_rows_[number] * width_; }

  int64_t number_of(int64_t row) {
    const int64_t* keys = keys_ + row * width_;
    const uint64_t hash = hash_of(keys);
    Slot* slot = find(hash, keys);
    if (slot->number >= 0) return slot->number;
    *slot = {hash, count_};
    first_rows_[count_] = row;
    if (++count_ > slot_count_ / 3) resize(slot_count_ * 4);
    return count_ - 1;
  }

 private:
  static constexpr int64_t kFirstSlots = 64;

  struct Slot {
    uint64_t hash;
    int64_t number;  // -1 while it is free.
  };

  // Each step can be undone, so the hash of a single key identifies it.
  uint64_t hash_of(const int64_t* keys) const {
    uint64_t hash = 0;
    for (int64_t i = 0; i < width_; ++i) {
      hash = (hash ^ keys[i]) * 0x9e3779b97f4a7c15;
      hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    }
    return hash;
  }

  Slot* find(uint64_t hash, const int64_t* keys) {
    for (uint64_t at = hash >> shift_;; at = (at + 1) & (slot_count_ - 1)) {
      Slot* slot = slots_.raw<Slot>() + at;
      if (slot->number < 0) return slot;
      if (slot->hash != hash) continue;
      if (width_ == 1 || std::equal(keys, keys + width_, keys_of(slot->number))) return slot;
    }
  }

  void resize(int64_t slot_count) {
    const Tensor old = slots_;
    slots_ = Tensor(DType::Int64, {slot_count, 2});
    std::fill_n(slots_.raw<Slot>(), slot_count, Slot{0, -1});
    slot_count_ = slot_count;
    shift_ = __builtin_clzll(slot_count) + 1;
    for (int64_t i = 0; i < old.size() / 2; ++i) {
      const Slot& slot = old.raw<Slot>()[i];
      if (slot.number >= 0) *find(slot.hash, keys_of(slot.number)) = slot;
    }
  }

  const int64_t* keys_;
  int64_t width_, count_ = 0, slot_count_ = 0;
  int shift_ = 0;
  Scratch<int64_t> first_rows_;
  Tensor slots_;
};

void sort_rows(Isa isa, const DistinctRows& rows, int64_t width, int64_t* numbers) {
  const int64_t count = rows.count();
  if (width != 1) {
    return std::sort(numbers, numbers + count, [&](int64_t a, int64_t b) {
      const int64_t *left = rows.keys_of(a), *right = rows.keys_of(b);
      return std::lexicographical_compare(left, left + width, right, right + width);
    });
  }
  Scratch<int64_t> keys(count);
  for (int64_t i = 0; i < count; ++i) keys[i] = *rows.keys_of(i);
  Ranker ranker(isa, sizeof(int64_t), count);
  std::copy_n(ranker.least(keys.data(), count, count), count, numbers);
}

struct Occurrences {
  Tensor first, inverse, counts;
};

Occurrences find_occurrences(const Context& ctx, const Tensor& keys, int64_t slices) {
  const int64_t width = slices ? keys.size() / slices : 0;
  DistinctRows rows(keys.raw<int64_t>(), slices, width);
  Tensor inverse(DType::Int64, {slices});
  int64_t* numbers = inverse.raw<int64_t>();
  for (int64_t i = 0; i < slices; ++i) numbers[i] = rows.number_of(i);

  Scratch<int64_t> order(rows.count()), places(rows.count());
  for (int64_t i = 0; i < rows.count(); ++i) order[i] = i;
  if (ctx.node().get_int("sorted", 1)) sort_rows(ctx.isa(), rows, width, order.data());
  Tensor first(DType::Int64, {rows.count()}), counts = Tensor::zeros(DType::Int64, {rows.count()});
  for (int64_t i = 0; i < rows.count(); ++i) {
    places[order[i]] = i;
    first.raw<int64_t>()[i] = rows.first_row(order[i]);
  }
  for (int64_t i = 0; i < slices; ++i) ++counts.raw<int64_t>()[numbers[i] = places[numbers[i]]];
  return {first, inverse, counts};
}

void unique(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Shape shape = ctx.node().has("axis") ? x.shape() : Shape{x.size()};
  const int64_t axis = normalize_axis(ctx.node().get_int("axis", 0), shape.size());
  const AxisSplit split = AxisSplit::at(shape, axis);
  const Tensor rows = split.outer == 1 ? x : take_slices(x, split, nullptr, split.length, true);
  const auto [first, inverse, counts] =
      find_occurrences(ctx, element_keys(ctx, rows), split.length);
  shape[axis] = first.size();
  ctx.set_output(0,
                 take_slices(x, split, first.raw<int64_t>(), first.size(), false).reshaped(shape));
  if (ctx.has_output(1)) ctx.set_output(1, first);
  if (ctx.has_output(2)) ctx.set_output(2, inverse);
  if (ctx.has_output(3)) ctx.set_output(3, counts);
}

OL_REGISTER(
    KernelDef("Unique", 11).types(kNumbers | kComplex | DType::Bool | DType::String).run(unique));

}  // namespace
}  // namespace onnx_light
