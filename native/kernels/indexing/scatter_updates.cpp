#include "kernels/indexing/scatter_updates.h"

#include "core/error.h"
#include "kernels/shape/mover.h"

namespace onnx_light {
namespace {

// Rows this wide cost far more to apply than to locate, so every thread can afford to locate all.
constexpr int64_t kWideRow = 16;

// Applies `count` adjacent rows of `values` at `positions`.
using Apply = void (*)(const char* values, const int64_t* positions, int64_t count, int64_t width,
                       char* target);

template <Reduction Kind, class T>
T combine(T old, T update) {
  if constexpr (Kind == Reduction::Add) return old + update;
  if constexpr (Kind == Reduction::Mul) return old * update;
  if constexpr (Kind == Reduction::Max) return (old > update) | (old != old) ? old : update;
  if constexpr (Kind == Reduction::Min) return (old < update) | (old != old) ? old : update;
}

template <Reduction Kind, class T>
void combine_row(const T* __restrict values, T* __restrict row, int64_t width) {
  constexpr int kBlock = 8;  // A fixed length is what the compiler vectorises at -O2.
  int64_t i = 0;
  for (; i + kBlock <= width; i += kBlock) {
    for (int k = 0; k < kBlock; ++k) row[i + k] = combine<Kind>(row[i + k], values[i + k]);
  }
  for (; i < width; ++i) row[i] = combine<Kind>(row[i], values[i]);
}

template <Reduction Kind, class T>
void combine_rows(const char* values, const int64_t* positions, int64_t count, int64_t width,
                  char* target) {
  const T* in = reinterpret_cast<const T*>(values);
  T* out = reinterpret_cast<T*>(target);
  if (width == 1) {
    for (int64_t i = 0; i < count; ++i) out[positions[i]] = combine<Kind>(out[positions[i]], in[i]);
  } else {
    for (int64_t i = 0; i < count; ++i)
      combine_row<Kind>(in + i * width, out + positions[i], width);
  }
}

template <int64_t Size>
void replace_rows(const char* values, const int64_t* positions, int64_t count, int64_t width,
                  char* target) {
  if (width == 1) {
    for (int64_t i = 0; i < count; ++i) {
      __builtin_memcpy(target + positions[i] * Size, values + i * Size, Size);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      __builtin_memcpy(target + positions[i] * Size, values + i * width * Size, width * Size);
    }
  }
}

void replace_strings(const char* values, const int64_t* positions, int64_t count, int64_t width,
                     char* target) {
  constexpr int64_t kSize = sizeof(std::string);
  for (int64_t i = 0; i < count; ++i) {
    copy_elements(DType::String, values + i * width * kSize, target + positions[i] * kSize, width);
  }
}

template <class Body>
void dispatch_reduced(DType type, Body body) {
  dispatch<float, double, int32_t, int64_t, uint64_t>(type, body);
}

Apply choose_loop(DType type, Reduction reduction) {
  Apply loop = replace_strings;
  if (reduction != Reduction::None) {
    dispatch_reduced(type, [&]<class T>() {
      loop = reduction == Reduction::Add   ? combine_rows<Reduction::Add, T>
             : reduction == Reduction::Mul ? combine_rows<Reduction::Mul, T>
             : reduction == Reduction::Max ? combine_rows<Reduction::Max, T>
                                           : combine_rows<Reduction::Min, T>;
    });
  } else if (type != DType::String) {
    dispatch_by_size(type, [&]<class T>() { loop = replace_rows<sizeof(T)>; });
  }
  return loop;
}

// Sums are wide enough never to overflow. An integer mean is rounded down.
template <class T>
void average(const Updates& updates, Tensor& target) {
  using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128, Wider>;
  const int64_t width = updates.width;
  Scratch<Sum> sums(target.size());
  Tensor seen = Tensor::zeros(DType::Int64, {target.size() / width});
  int64_t* counts = seen.data<int64_t>();
  const T* in = updates.values.data<T>();
  T* out = target.data<T>();
  for_each_located(updates.locate, 0, updates.rows, [&](int64_t, int64_t count, int64_t* rows) {
    for (int64_t i = 0; i < count; ++i) {
      const bool is_first = counts[rows[i] / width]++ == 0;
      for (int64_t k = rows[i]; k < rows[i] + width; ++k) {
        sums[k] = (is_first ? Sum(out[k]) : sums[k]) + *in++;
      }
    }
  });
  for (int64_t row = 0; row < seen.size(); ++row) {
    const int64_t terms = counts[row] + 1;
    for (int64_t k = row * width; terms > 1 && k < (row + 1) * width; ++k) {
      Sum mean = sums[k] / terms;
      if constexpr (std::is_integral_v<T>) mean -= mean * terms > sums[k];
      out[k] = mean;
    }
  }
}

}  // namespace

DType reduced_as(DType type, Reduction reduction) {
  if (reduction == Reduction::None) return type;
  OL_CHECK(reduction != Reduction::Mean || kNumbers.contains(type), "there is no mean of ", type);
  if (!(kNumbers | DType::Bool).contains(type)) unsupported("a reduction of ", type);
  if (kHalves.contains(type)) return DType::Float;
  if (type == DType::UInt32) return DType::Int64;
  return item_size(type) < 4 ? DType::Int32 : type;
}

void apply_updates(const NodeScope& scope, const Updates& updates, Reduction reduction,
                   Tensor& target) {
  // Not a structured binding, which a lambda cannot capture before Clang 16.
  const Tensor& values = updates.values;
  const auto& locate = updates.locate;
  const int64_t rows = updates.rows, width = updates.width, groups = updates.groups;
  if (values.size() == 0) return;
  if (reduction == Reduction::Mean) {
    return dispatch_reduced(target.dtype(), [&]<class T>() { average<T>(updates, target); });
  }
  const Apply apply = choose_loop(target.dtype(), reduction);
  if (groups > 1 || width < kWideRow) {
    const int64_t group = rows / groups;
    return scope.parallel_for(groups, group * width, [&](int64_t begin, int64_t end) {
      for_each_located(locate, begin * group, end * group,
                       [&](int64_t first, int64_t count, int64_t* positions) {
                         apply(element_at(values, first * width), positions, count, width,
                               target.raw());
                       });
    });
  }
  // Each task owns a stretch of the target, and picks out the rows that start there.
  const int64_t owners = scope.threads(), stretch = ceil_div(target.size(), owners);
  scope.parallel_for(owners, ceil_div(values.size(), owners), [&](int64_t begin, int64_t end) {
    for_each_located(locate, 0, rows, [&](int64_t first, int64_t count, int64_t* positions) {
      for (int64_t i = 0; i < count; ++i) {
        if (positions[i] < begin * stretch || positions[i] >= end * stretch) continue;
        apply(element_at(values, (first + i) * width), positions + i, 1, width, target.raw());
      }
    });
  });
}

}  // namespace onnx_light
