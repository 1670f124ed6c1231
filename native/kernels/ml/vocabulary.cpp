#include "kernels/ml/vocabulary.h"

#include <bit>

#include "core/convert.h"
#include "core/error.h"

namespace onnx_light {
namespace {

// At most a quarter of the slots are taken, so that most searches end at their first.
constexpr int kSpareBits = 2;
// A plain table of so many entries is cheap, however few of them are keys.
constexpr int64_t kDirectEntries = 4096;

uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

// Equal numbers get equal bits.
void read_as_keys(const Tensor& tensor, int64_t first, int64_t count, int64_t* keys) {
  const bool is_real = kFloats.contains(tensor.dtype());
  convert(tensor.dtype(), tensor.raw() + first * tensor.item_size(),
          is_real ? DType::Double : DType::Int64, keys, count);
  for (int64_t i = 0; is_real && i < count; ++i) {
    const double value = std::bit_cast<double>(keys[i]);
    keys[i] = value != value ? -1 : value == 0 ? 0 : keys[i];
  }
}

int kind_of(DType type) { return type == DType::String ? 0 : 1 + kFloats.contains(type); }

}  // namespace

HashTable::HashTable(int64_t most_keys)
    : shift_(64 - kSpareBits - std::bit_width(static_cast<uint64_t>(most_keys))),
      last_(~uint64_t{0} >> shift_),
      slots_(last_ + 1) {}

Vocabulary::Vocabulary(Tensor keys) : keys_(std::move(keys)), table_(keys_.size()) {
  for (int64_t i = 0; i < keys_.size(); ++i) {
    if (keys_.dtype() == DType::String) {
      const std::string* texts = keys_.data<std::string>();
      table_.insert(hash_of(texts[i]), [&](int64_t other) { return texts[other] == texts[i]; }) = i;
    } else {
      int64_t key;
      read_as_keys(keys_, i, 1, &key);
      table_.insert(key, HashTable::kExact) = i;
    }
  }
  if (kIntegers.contains(keys_.dtype())) index_small_integers();
}

void Vocabulary::index_small_integers() {
  const Shape keys = keys_.to_ints();
  int64_t largest = 0;
  for (int64_t key : keys) {
    if (key < 0 || key > kDirectEntries + (keys.size() << kSpareBits)) return;
    largest = std::max(largest, key);
  }
  direct_.assign(largest + 2, keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) direct_[keys[i]] = i;
}

int64_t Vocabulary::find(std::string_view text) const {
  const std::string* texts = keys_.raw<std::string>();
  const int64_t found = table_.find(hash_of(text), [&](int64_t i) { return texts[i] == text; });
  return found == HashTable::kMissing ? keys_.size() : found;
}

void Vocabulary::find(const Tensor& tensor, int64_t first, int64_t count,
                      int64_t* positions) const {
  OL_CHECK(kind_of(tensor.dtype()) == kind_of(keys_.dtype()), "cannot look up ", tensor.dtype(),
           " among keys of type ", keys_.dtype());
  if (tensor.dtype() == DType::String) {
    for (int64_t i = 0; i < count; ++i) positions[i] = find(tensor.raw<std::string>()[first + i]);
    return;
  }
  read_as_keys(tensor, first, count, positions);
  if (!direct_.empty()) {
    const uint64_t other = direct_.size() - 1;
    for (int64_t i = 0; i < count; ++i)
      positions[i] = direct_[std::min<uint64_t>(positions[i], other)];
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t found = table_.find(positions[i], HashTable::kExact);
    positions[i] = found == HashTable::kMissing ? keys_.size() : found;
  }
}

Tensor attribute_values(const Node& node, std::string_view name) {
  const auto copy = [](DType type, const auto& list) {
    return Tensor::borrow(type, {static_cast<int64_t>(list.size())}, list.data()).clone();
  };
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name != name) continue;
    switch (attribute.kind) {
      case Attribute::Kind::Tensor:
        return attribute.tensor.reshaped({attribute.tensor.size()});
      case Attribute::Kind::Float:
      case Attribute::Kind::Floats:
        return copy(DType::Float, attribute.floats);
      case Attribute::Kind::String:
      case Attribute::Kind::Strings:
        return copy(DType::String, attribute.strings);
      default:
        return copy(DType::Int64, attribute.ints);
    }
  }
  fail("attribute '", name, "' is required");
}

}  // namespace onnx_light
