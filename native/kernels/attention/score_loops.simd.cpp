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
void add_mask(T* scores, int64_t count, const T* mask, T replacing) {
  for_each_vector<T>(count, [=](int64_t i, auto... some) {
    const Vec<T> bias = load_some(mask + i, some...);
    store_some(scores + i, bias <= replacing ? bias : load_some(scores + i, some...) + bias,
               some...);
  });
}

template <class T>
void choose(const uint8_t* __restrict flags, int64_t count, T if_true, T if_false,
            T* __restrict mask) {
  for (int64_t i = 0; i < count; ++i) mask[i] = flags[i] ? if_true : if_false;
}

template <class T>
T largest(const T* scores, int64_t count) {
  const auto read = [=](int64_t i, auto... some) {
    return load_or(scores + i, kLowest<T>, some...);
  };
  return reduce_max(fold_vectors(count, splat(kLowest<T>), read, kMax));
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
  static constexpr ScoreLoops<T> kLoops = {cap<T>,     add_mask<T>,     choose<T>,
                                           largest<T>, exponentiate<T>, scale<T>};
  return kLoops;
}

template const ScoreLoops<float>& score_loops();
template const ScoreLoops<double>& score_loops();

}  // namespace onnx_light::OL_ISA
