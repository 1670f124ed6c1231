#include "kernels/text/matcher.h"

#include "kernels/text/unicode.h"

namespace onnx_light {

bool CharacterClass::contains(char32_t character) const {
  if (character == kMalformed) return false;
  const auto has = [&](char32_t candidate) {
    for (const Range& range : ranges) {
      if (range.first <= candidate && candidate <= range.last) return true;
    }
    return false;
  };
  return negated != (has(character) ||
                     (ignores_case && (has(to_lower(character)) || has(to_upper(character)))));
}

namespace {

using Side = Matcher::Side;
using enum Matcher::Side;

Side side_of(char32_t c) {
  if (c == '\n') return kNewline;
  return c == '_' || c - '0' < 10 || (c | 32) - 'a' < 26 ? kWord : kOther;
}

bool holds(Assertion assertion, Side before, Side after) {
  switch (assertion) {
    case Assertion::TextStart:
      return before == kNothing;
    case Assertion::TextEnd:
      return after == kNothing;
    case Assertion::LineStart:
      return before <= kNewline;
    case Assertion::LineEnd:
      return after <= kNewline;
    default:
      return ((before == kWord) != (after == kWord)) == (assertion == Assertion::WordBoundary);
  }
}

}  // namespace

inline int Matcher::consume(int state, std::string_view& text) {
  const uint8_t byte = text[0];
  if (byte >= kAscii || states_[state].next[byte] == kUnknown) {
    return advance(state, take_character(text));
  }
  text.remove_prefix(1);
  return states_[state].next[byte];
}

bool Matcher::matches(std::string_view text) {
  int state = kStart;
  while (!text.empty() && state != kDead) state = consume(state, text);
  return states_[state].accepts_before[kNothing];
}

std::string_view Matcher::search(std::string_view text, size_t from) {
  const auto side_at = [&](size_t at) {
    return at < text.size() ? side_of(static_cast<uint8_t>(text[at])) : kNothing;
  };
  for (std::string_view start = text.substr(from);; take_character(start)) {
    const char* end = nullptr;
    std::string_view rest = start;
    int state = kStart + side_at(text.size() - start.size() - 1);
    for (; state != kDead; state = consume(state, rest)) {
      if (states_[state].accepts_before[side_at(text.size() - rest.size())]) end = rest.data();
      if (rest.empty()) break;
    }
    if (end) return {start.data(), end};
    if (start.empty()) return {};
  }
}

void Matcher::restart() {
  states_.clear(), numbers_.clear();
  bytes_ = 0;
  state_of({kOther});
  for (Side before : {kNothing, kNewline, kWord, kOther}) state_of({before, 0});
}

// Marks every instruction that the paths reach without consuming, when `after` comes next.
void Matcher::spread(const Paths& paths, Side after) {
  reached_.assign(regex_.program.size() + 1, false);
  for (Paths pending = paths.substr(1); !pending.empty();) {
    const size_t at = pending.back();
    pending.pop_back();
    if (reached_[at]) continue;
    reached_[at] = true;
    if (at == regex_.program.size()) continue;
    using Kind = Instruction::Kind;
    const auto [kind, argument] = regex_.program[at];
    if (kind == Kind::Jump || kind == Kind::Fork) pending.push_back(at + argument);
    if (kind == Kind::Fork ||
        (kind == Kind::Assert && holds(Assertion(argument), Side(paths[0]), after))) {
      pending.push_back(at + 1);
    }
  }
}

int Matcher::state_of(const Paths& paths) {
  const auto [entry, is_new] = numbers_.try_emplace(paths, states_.size());
  if (is_new) {
    states_.push_back({&entry->first, {}, {}});
    for (Side after : {kNothing, kNewline, kWord, kOther}) {
      spread(paths, after);
      states_.back().accepts_before[after] = reached_.back();
    }
    states_.back().next.fill(kUnknown);
    bytes_ += sizeof(State) + paths.size() * sizeof(char32_t);
  }
  return entry->second;
}

int Matcher::advance(int state, char32_t character) {
  spread(*states_[state].paths, side_of(character));
  Paths paths = {side_of(character)};
  for (size_t at = 0; at < regex_.program.size(); ++at) {
    const auto [kind, argument] = regex_.program[at];
    if (reached_[at] && kind == Instruction::Kind::Consume &&
        regex_.classes[argument].contains(character)) {
      paths.push_back(at + 1);
    }
  }
  if (bytes_ > kMostBytes) return restart(), state_of(paths);
  const int next = paths.size() == 1 ? kDead : state_of(paths);
  if (character < kAscii) states_[state].next[character] = next;
  return next;
}

}  // namespace onnx_light
