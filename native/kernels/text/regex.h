// Regular expressions in RE2's syntax, compiled to a nondeterministic automaton.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace onnx_light {

struct CharacterClass {
  struct Range {
    char32_t first, last;
  };
  bool contains(char32_t character) const;

  std::vector<Range> ranges;
  bool negated = false, ignores_case = false;
};

enum class Assertion { TextStart, TextEnd, LineStart, LineEnd, WordBoundary, NoWordBoundary };

struct Instruction {
  enum class Kind {
    Consume,  // A character of the class numbered `argument`.
    Assert,   // Go on if the Assertion `argument` holds.
    Jump,     // By `argument` instructions.
    Fork,     // Go on, and also jump.
  };
  Kind kind;
  int argument;
};

// A text matches if it can lead from the first instruction to just past the last.
struct Regex {
  std::vector<Instruction> program;
  std::vector<CharacterClass> classes;
};

// Raises if the pattern is invalid or too large. \p, \P and \C are unsupported.
Regex compile_regex(std::string_view pattern);

}  // namespace onnx_light
