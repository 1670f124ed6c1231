#include "kernels/attention/score_loops.h"

#include "kernels/reduction/lanes.h"

namespace onnx_light::OL_ISA {
namespace {

template <class T>
void cap(T* scores, int64_t count, T softcap) {
  if constexpr (std::is_same_v<T, float>) {
    transform(scores, scores, count, [=](Floats v) { return tanh(v / softcap) * softcap; });
  } else {
    for (int64_t i = 0; i < count; ++i) scores[i] = __builtin_tanh(scores[i] / softcap) * softcap;
  }
}

template <class T>
void add_mask(T* scores, int64_t count, const T* mask) {
  for_each_vector<T>(count, [=](int64_t i, auto... some) {
    const Vec<T> bias = load_some(mask + i, some...);
    store_some(scores + i, bias == kLowest<T> ? bias : load_some(scores + i, some...) + bias,
               some...);
  });
}

template <class T>
void select(T* __restrict scores, int64_t count, const uint8_t* __restrict allowed) {
  using Bits = Lane<Mask<Vec<T>>>;
  for (int64_t i = 0; i < count; ++i) {
    const Bits keep = -static_cast<Bits>(allowed[i] != 0);
    scores[i] =
        bit_cast<T>((bit_cast<Bits>(scores[i]) & keep) | (bit_cast<Bits>(kLowest<T>) & ~keep));
  }
}

template <class T>
T largest(const T* scores, int64_t count) {
  const auto read = [=](int64_t i, auto... some) {
    return load_or(scores + i, kLowest<T>, some...);
  };
  const T value = reduce_max(fold_vectors(count, splat(kLowest<T>), read, kMax));
  return value == kLowest<T> ? 0 : value;
}

template <class T>
T exponentiate(T* scores, int64_t count, T largest) {
  const auto term = [=](int64_t i, auto... some) {
    Vec<T> v = load_or(scores + i, kLowest<T>, some...) - largest;
    if constexpr (std::is_same_v<T, float>) {
      v = exp_nonpositive(v);
    } else {
      for (int lane = 0; lane < kLanes<T>; ++lane) v[lane] = __builtin_exp(v[lane]);
    }
    store_some(scores + i, v, some...);
    return v;
  };
  Vec<T> sums = {};
  for_each_vector<T>(count, [&](int64_t i, auto... some) { sums += term(i, some...); });
  return reduce_add(sums);
}

template <class T>
void scale(T* values, int64_t count, T factor) {
  transform(values, values, count, [=](Vec<T> v) { return v * factor; });
}

}  // namespace

template <class T>
const ScoreLoops<T>& score_loops() {
  static constexpr ScoreLoops<T> kLoops = {cap<T>,     add_mask<T>,     select<T>,
                                           largest<T>, exponentiate<T>, scale<T>};
  return kLoops;
}

template const ScoreLoops<float>& score_loops();
template const ScoreLoops<double>& score_loops();

}  // namespace onnx_light::OL_ISA
