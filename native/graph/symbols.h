// Names for sizes that are not known yet. Where two symbols are equal, so are their sizes.
#pragma once

#include <cstdint>
#include <vector>

namespace onnx_light {

// Symbols count down from here, far from the negative numbers that mean something in a list.
inline constexpr int64_t kFirstSymbol = -(int64_t{1} << 32);
// An entry of a list of which nothing is known, not even its sign.
inline constexpr int64_t kOpaque = kFirstSymbol + 1;

constexpr bool is_symbol(int64_t entry) { return entry <= kFirstSymbol; }
constexpr bool is_number(int64_t entry) { return entry > kOpaque; }

class Symbols {
 public:
  int64_t fresh();
  // The size that two sizes or symbols broadcast to; -1 if there is no telling.
  int64_t broadcast(int64_t a, int64_t b);

  void bind(int64_t symbol, int64_t size) { at(symbol).size = size; }
  // The size, if it follows from those that are bound; otherwise `entry` itself.
  int64_t resolve(int64_t entry);

 private:
  struct Symbol {
    int64_t size = -1;
    std::vector<int64_t> parts;   // The fresh symbols whose broadcast it is, in order.
    std::vector<int64_t> wholes;  // The broadcasts whose first part it is.
  };
  Symbol& at(int64_t symbol) { return symbols_[kFirstSymbol - symbol]; }

  std::vector<Symbol> symbols_;
};

}  // namespace onnx_light
