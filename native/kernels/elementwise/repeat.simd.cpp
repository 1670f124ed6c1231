#include "kernels/elementwise/repeat.h"

#include "simd/vec.h"

namespace onnx_light::OL_ISA {
namespace {

template <class T>
void repeat_items(const char* source, int64_t items, int64_t times, char* target) {
  const int64_t bytes = times * sizeof(T);
  for (; items > 0; --items, source += sizeof(T), target += bytes) {
    T item;
    __builtin_memcpy(&item, source, sizeof item);
    const Vec<T> copies = splat(item);
    for (int64_t at = 0; at < bytes; at += kVectorBytes)
      __builtin_memcpy(target + at, &copies, sizeof copies);
  }
}

}  // namespace

void repeat_each(const char* source, int64_t items, int64_t size, int64_t times, char* target) {
  switch (size) {
    case 1:
      return repeat_items<uint8_t>(source, items, times, target);
    case 2:
      return repeat_items<uint16_t>(source, items, times, target);
    case 4:
      return repeat_items<uint32_t>(source, items, times, target);
    case 8:
      return repeat_items<uint64_t>(source, items, times, target);
    default:
      for (int64_t i = 0; i < items * times; ++i)
        __builtin_memcpy(target + i * size, source + i / times * size, size);
  }
}

}  // namespace onnx_light::OL_ISA
