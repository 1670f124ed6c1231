// RegexFullMatch. All of the automaton's paths advance together, so the time is linear in the text.
// Each set of paths that is met becomes a state, and then a character costs one look-up.
#include <array>
#include <unordered_map>

#include "core/kernel.h"
#include "kernels/text/regex.h"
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

// All that an assertion needs to know of the character on one side.
enum Side : char32_t { kNothing, kNewline, kWord, kOther };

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

class Matcher {
 public:
  explicit Matcher(const Regex& regex) : regex_(regex) { restart(); }

  bool matches(std::string_view text) {
    int state = kStart;
    while (!text.empty() && state != kDead) {
      const uint8_t byte = text[0];
      if (byte < kAscii && states_[state].next[byte] != kUnknown) {
        state = states_[state].next[byte];
        text.remove_prefix(1);
      } else {
        state = advance(state, take_character(text));
      }
    }
    return states_[state].accepts;
  }

 private:
  // The Side of the last character, and then the instructions that paths have come to.
  using Paths = std::u32string;
  static constexpr int kAscii = 128, kUnknown = -1, kDead = 0, kStart = 1;
  // Some patterns have exponentially many states; past this many bytes they are forgotten.
  static constexpr size_t kMostBytes = 4 << 20;

  struct State {
    const Paths* paths;
    bool accepts;
    std::array<int, kAscii> next;
  };

  void restart() {
    states_.clear(), numbers_.clear();
    bytes_ = 0;
    state_of({kOther});
    state_of({kNothing, 0});
  }

  // Marks every instruction that the paths reach without consuming, when `after` comes next.
  void spread(const Paths& paths, Side after) {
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

  int state_of(const Paths& paths) {
    const auto [entry, is_new] = numbers_.try_emplace(paths, states_.size());
    if (is_new) {
      spread(paths, kNothing);
      states_.push_back({&entry->first, reached_.back() != 0, {}});
      states_.back().next.fill(kUnknown);
      bytes_ += sizeof(State) + paths.size() * sizeof(char32_t);
    }
    return entry->second;
  }

  int advance(int state, char32_t character) {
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

  const Regex& regex_;
  std::vector<State> states_;
  std::unordered_map<Paths, int> numbers_;
  std::string reached_;
  size_t bytes_ = 0;
};

class RegexFullMatch : public Kernel {
 public:
  explicit RegexFullMatch(Setup& setup)
      : regex_(compile_regex(setup.node().get_string("pattern", ""))) {}

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    const std::string* texts = x.data<std::string>();
    bool* y = ctx.output(0, DType::Bool, x.shape()).data<bool>();
    ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
      for (Matcher matcher(regex_); i < end; ++i) y[i] = matcher.matches(texts[i]);
    });
  }

 private:
  Regex regex_;
};

OL_REGISTER(
    KernelDef("RegexFullMatch", 20).types(DType::String).parallel(8192).create<RegexFullMatch>());

}  // namespace
}  // namespace onnx_light
