// MurmurHash3, of com.microsoft: how scikit-learn's FeatureHasher is exported.
#include <bit>
#include <cstring>

#include "core/kernel.h"

namespace onnx_light {
namespace {

// Appleby's 32-bit variant.
uint32_t murmur3(std::string_view bytes, uint32_t hash) {
  const auto scrambled = [&](size_t at, size_t count) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, count);
    return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
  };
  const size_t whole = bytes.size() / 4 * 4;
  for (size_t at = 0; at < whole; at += 4) {
    hash = std::rotl(hash ^ scrambled(at, 4), 13) * 5 + 0xe6546b64;
  }
  hash ^= scrambled(whole, bytes.size() - whole) ^ bytes.size();
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

void run_murmur_hash(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const DType type = ctx.node().get_int("positive", 1) ? DType::UInt32 : DType::Int32;
  const uint32_t seed = ctx.node().get_int("seed", 0);
  uint32_t* y = ctx.output(0, type, x.shape()).raw<uint32_t>();
  const size_t size = x.item_size();
  ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      y[i] = x.dtype() == DType::String ? murmur3(x.raw<std::string>()[i], seed)
                                        : murmur3({x.raw() + i * size, size}, seed);
    }
  });
}

OL_REGISTER(KernelDef("MurmurHash3", 1)
                .domain("com.microsoft")
                .types(DType::Int32 | DType::UInt32 | DType::Int64 | DType::UInt64 | DType::Float |
                       DType::Double | DType::String)
                .parallel(16384)
                .run(run_murmur_hash));

}  // namespace
}  // namespace onnx_light
