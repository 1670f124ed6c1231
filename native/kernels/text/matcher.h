// Matching a Regex. All of its paths advance together, so a match takes time linear in its length.
// Each set of paths that is met becomes a state, and then a character costs one look-up.
#pragma once

#include <array>
#include <string>
#include <unordered_map>

#include "kernels/text/regex.h"

namespace onnx_light {

// It learns as it goes, so each thread needs its own.
class Matcher {
 public:
  // All that an assertion needs to know of the character on one side.
  enum Side : char32_t { kNothing, kNewline, kWord, kOther };

  explicit Matcher(const Regex& regex) : regex_(regex) { restart(); }

  bool matches(std::string_view text);
  // The longest of the matches that start first, at or after `from`. Its data is null if none does.
  std::string_view search(std::string_view text, size_t from);

 private:
  // The Side of the last character, and then the instructions that paths have come to.
  using Paths = std::u32string;
  // The state in which a match starts after each Side is kStart + that Side.
  static constexpr int kAscii = 128, kUnknown = -1, kDead = 0, kStart = 1;
  // Some patterns have exponentially many states; past this many bytes they are forgotten.
  static constexpr size_t kMostBytes = 4 << 20;

  struct State {
    const Paths* paths;
    bool accepts_before[kOther + 1];
    std::array<int, kAscii> next;
  };

  void restart();
  void spread(const Paths& paths, Side after);
  int state_of(const Paths& paths);
  int advance(int state, char32_t character);
  int consume(int state, std::string_view& text);

  const Regex& regex_;
  std::vector<State> states_;
  std::unordered_map<Paths, int> numbers_;
  std::string reached_;
  size_t bytes_ = 0;
};

}  // namespace onnx_light
