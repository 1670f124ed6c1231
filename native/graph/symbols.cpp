#include "graph/symbols.h"

#include <algorithm>
#include <iterator>

namespace onnx_light {
namespace {

constexpr size_t kMostParts = 16;  // Keeps the work for each node bounded.

}  // namespace

int64_t Symbols::fresh() {
  const int64_t symbol = kFirstSymbol - std::ssize(symbols_);
  symbols_.emplace_back().parts.push_back(symbol);
  return symbol;
}

int64_t Symbols::broadcast(int64_t a, int64_t b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a >= 0 && b >= 0) return -1;
  if (a >= 0 || b >= 0) return std::max(a, b);
  if (!is_symbol(a) || !is_symbol(b)) return -1;

  std::vector<int64_t> parts;
  std::ranges::set_union(at(a).parts, at(b).parts, std::back_inserter(parts));
  if (parts.size() > kMostParts) return -1;
  for (int64_t whole : at(parts[0]).wholes) {
    if (at(whole).parts == parts) return whole;
  }
  const int64_t whole = fresh();
  at(parts[0]).wholes.push_back(whole);
  at(whole).parts = std::move(parts);
  return whole;
}

int64_t Symbols::resolve(int64_t entry) {
  if (!is_symbol(entry)) return entry;
  int64_t size = 1;
  for (int64_t part : at(entry).parts) {
    if (at(part).size < 0 || (size = broadcast(size, at(part).size)) < 0) return entry;
  }
  return size;
}

}  // namespace onnx_light
