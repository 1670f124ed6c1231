// Pack and Unpack. On a little-endian machine a row of words is one stream of bits, whatever their
// width, so both work on bytes.
#include <bit>
#include <cstring>

#include "core/kernel.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

static_assert(std::endian::native == std::endian::little);

// A multiple of eight, so that every piece of a row starts at a whole byte.
constexpr int64_t kGroupsPerPiece = 4096;

// `group` codes are the digits, in base `radix`, of a number that takes `bits` bits.
struct Encoding {
  explicit Encoding(const Node& node) {
    const bool by_bits = node.has("bits");
    OL_CHECK(by_bits != node.has("radix") && by_bits != node.has("group_size"),
             "give either bits, or both radix and group_size");
    bits = node.get_int("bits", 1);
    OL_CHECK(bits >= 1 && bits <= 8, "bits must be in [1, 8], not ", bits);
    radix = node.get_int("radix", 1 << bits);
    group = node.get_int("group_size", 1);
    OL_CHECK(radix >= 2 && radix <= 256 && group >= 1, "there are no groups of ", group,
             " codes of radix ", radix);
    int64_t combinations = 1;
    for (int64_t i = 0; i < group; ++i) combinations = checked_mul(combinations, radix);
    bits = std::bit_width(static_cast<uint64_t>(combinations - 1));
  }

  int64_t words(int64_t codes, DType word) const {
    return ceil_div(checked_mul(ceil_div(codes, group), bits), bit_width(word));
  }

  int64_t bits, radix, group;
};

// Eight codes move at once: three steps close, or open, the gaps between 1, 2 and 4 of them.
struct Lanes {
  explicit Lanes(int bits) {
    constexpr uint64_t kFirstBits[] = {0x0001000100010001, 0x0000000100000001, 1};
    for (int step = 0; step < 3; ++step) {
      used[step] = bits << step;
      masks[step] = kFirstBits[step] * ((uint64_t{1} << used[step]) - 1);
    }
  }
  uint64_t close(uint64_t word) const {
#pragma GCC unroll 3
    for (int s = 0; s < 3; ++s) word = (word & masks[s]) | (word >> (8 << s) & masks[s]) << used[s];
    return word;
  }
  uint64_t open(uint64_t word) const {
#pragma GCC unroll 3
    for (int s = 2; s >= 0; --s)
      word = (word & masks[s]) | (word >> used[s] & masks[s]) << (8 << s);
    return word;
  }

  int used[3];
  uint64_t masks[3];
};

// Whether eight more codes can move as one word without passing the end of the stream.
bool fits_word(const Encoding& encoding, int64_t codes_left) {
  return encoding.group == 1 && codes_left * encoding.bits >= 64;
}

void pack_piece(Encoding encoding, const uint8_t* codes, int64_t count, uint8_t* stream) {
  const Lanes lanes(std::min<int64_t>(encoding.bits, 8));
  for (; fits_word(encoding, count); codes += 8, count -= 8, stream += encoding.bits) {
    uint64_t word;
    std::memcpy(&word, codes, 8);
    word = lanes.close(word);
    std::memcpy(stream, &word, 8);
  }
  unsigned __int128 pending = 0;
  int held = 0;
  for (; count > 0; codes += encoding.group, count -= encoding.group) {
    uint64_t number = 0;
    for (int64_t k = std::min(encoding.group, count); k--;) {
      number = number * encoding.radix + codes[k];
    }
    pending |= static_cast<unsigned __int128>(number & ~(~uint64_t{0} << encoding.bits)) << held;
    for (held += encoding.bits; held >= 8; held -= 8, pending >>= 8) *stream++ = pending;
  }
  if (held) *stream = pending;
}

void unpack_piece(Encoding encoding, const uint8_t* stream, int64_t count, uint8_t* codes) {
  const Lanes lanes(std::min<int64_t>(encoding.bits, 8));
  for (; fits_word(encoding, count); codes += 8, count -= 8, stream += encoding.bits) {
    uint64_t word;
    std::memcpy(&word, stream, 8);
    word = lanes.open(word);
    std::memcpy(codes, &word, 8);
  }
  unsigned __int128 pending = 0;
  for (int held = 0; count > 0; count -= encoding.group) {
    for (; held < encoding.bits; held += 8) {
      pending |= static_cast<unsigned __int128>(*stream++) << held;
    }
    uint64_t number = pending & ~(~uint64_t{0} << encoding.bits);
    pending >>= encoding.bits, held -= encoding.bits;
    for (int64_t k = std::min(encoding.group, count); k--; number /= encoding.radix) {
      *codes++ = number % encoding.radix;
    }
  }
}

// Calls body(first code, count, first byte) for pieces of rows of `length` codes and `bytes` bytes.
void for_each_piece(const NodeScope& scope, const Encoding& encoding, const Tensor& codes,
                    int64_t bytes, FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  if (codes.size() == 0) return;
  const int64_t length = codes.dim(-1), piece = kGroupsPerPiece * encoding.group;
  const int64_t pieces = ceil_div(length, piece);
  scope.parallel_for(codes.size() / length * pieces, length / pieces, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const int64_t row = i / pieces, first = i % pieces * piece;
      body(row * length + first, std::min(piece, length - first),
           row * bytes + i % pieces * (kGroupsPerPiece / 8) * encoding.bits);
    }
  });
}

int64_t packed_axis(const Context& ctx) {
  return normalize_axis(ctx.node().get_int("axis", -1), ctx.input(0).rank());
}

void run_pack(Context& ctx) {
  const Encoding encoding(ctx.node());
  const DType word = to_dtype(ctx.node().get_int("output_type", static_cast<int>(DType::UInt8)));
  OL_CHECK(word == DType::UInt8 || word == DType::UInt32, "cannot pack into ", word);
  const int64_t axis = packed_axis(ctx), last = ctx.input(0).rank() - 1;
  const Tensor codes = move_axis(ctx, ctx.input(0), axis, last);
  Shape shape = codes.shape();
  shape.back() = encoding.words(shape.back(), word);
  // A row need not reach the last bytes of its last word.
  Tensor words = word == DType::UInt8 ? Tensor(word, shape) : Tensor::zeros(word, shape);
  for_each_piece(ctx, encoding, codes, shape.back() * item_size(word),
                 [&](int64_t first, int64_t count, int64_t byte) {
                   pack_piece(encoding, codes.raw<uint8_t>() + first, count,
                              words.raw<uint8_t>() + byte);
                 });
  ctx.set_output(0, move_axis(ctx, words, last, axis));
}

void run_unpack(Context& ctx) {
  const Encoding encoding(ctx.node());
  const int64_t axis = packed_axis(ctx), last = ctx.input(0).rank() - 1;
  const Tensor words = move_axis(ctx, ctx.input(0), axis, last);
  Shape shape = words.shape();
  shape.back() = ctx.input(1).to_int();
  OL_CHECK(shape.back() >= 0 && encoding.words(shape.back(), words.dtype()) == words.dim(-1),
           words.dim(-1), " words do not hold ", shape.back(), " codes");
  Tensor codes(DType::UInt8, shape);
  for_each_piece(ctx, encoding, codes, words.dim(-1) * words.item_size(),
                 [&](int64_t first, int64_t count, int64_t byte) {
                   unpack_piece(encoding, words.raw<uint8_t>() + byte, count,
                                codes.raw<uint8_t>() + first);
                 });
  ctx.set_output(0, move_axis(ctx, codes, last, axis));
}

OL_REGISTER(KernelDef("Pack", 29).types(DType::UInt8).parallel().run(run_pack));
OL_REGISTER(KernelDef("Unpack", 29).types(DType::UInt8 | DType::UInt32).parallel().run(run_unpack));

}  // namespace
}  // namespace onnx_light
