#include "core/error.h"
#include "kernels/text/regex.h"
#include "kernels/text/unicode.h"

namespace onnx_light {
namespace {

using Kind = Instruction::Kind;
using Program = std::vector<Instruction>;  // Jumps are relative, so pieces can be copied.

constexpr int kMostRepeats = 1000, kDeepestNesting = 1000;  // As in RE2.
constexpr size_t kLongestProgram = 100000;
constexpr int kUnbounded = -1;

// Each is a name, and the first and last characters of its ranges in ascending order.
using namespace std::string_view_literals;
constexpr std::string_view kNamedClasses[][2] = {
    {"d", "09"},           {"s", "\t\n\f\r  "},
    {"w", "09AZ__az"},     {"alnum", "09AZaz"},
    {"alpha", "AZaz"},     {"ascii", "\0\x7f"sv},
    {"blank", "\t\t  "},   {"cntrl", "\0\x1f\x7f\x7f"sv},
    {"digit", "09"},       {"graph", "!~"},
    {"lower", "az"},       {"print", " ~"},
    {"punct", "!/:@[`{~"}, {"space", "\t\r  "},
    {"upper", "AZ"},       {"word", "09AZ__az"},
    {"xdigit", "09AFaf"},
};

int digit_value(char c) {
  return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'z' ? (c | 32) - 87 : 36;
}

class Parser {
 public:
  explicit Parser(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  Regex parse() {
    Program program = alternatives(0);
    require(rest_.empty(), "a ) closes nothing");
    return {std::move(program), std::move(classes_)};
  }

 private:
  struct Flags {
    bool ignores_case = false, multiline = false, dot_takes_newline = false;
  };

  void require(bool condition, const char* problem) const {
    OL_CHECK(condition, "invalid pattern '", pattern_, "': ", problem);
  }

  bool eat(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    require(!rest_.empty(), "it ends too soon");
    const char32_t character = take_character(rest_);
    require(character != kMalformed, "it is not UTF-8");
    return character;
  }

  // Of up to `most_digits` digits; -1 if there is none.
  int64_t number(int base, int most_digits) {
    int64_t value = -1;
    for (; most_digits-- && !rest_.empty() && digit_value(rest_[0]) < base;
         rest_.remove_prefix(1)) {
      value = std::max<int64_t>(value, 0) * base + digit_value(rest_[0]);
    }
    return value;
  }

  void append(Program& program, const Program& more) const {
    require(program.size() + more.size() <= kLongestProgram, "it is too large");
    program.insert(program.end(), more.begin(), more.end());
  }

  Program alternatives(int depth) {
    require(depth <= kDeepestNesting, "it is nested too deeply");
    Program program = sequence(depth);
    while (eat("|")) {
      const Program other = sequence(depth);
      program.insert(program.begin(), {Kind::Fork, static_cast<int>(program.size()) + 2});
      program.push_back({Kind::Jump, static_cast<int>(other.size()) + 1});
      append(program, other);
    }
    return program;
  }

  Program sequence(int depth) {
    Program program;
    int least, most;
    while (!rest_.empty() && (quoting_ || (rest_[0] != '|' && rest_[0] != ')'))) {
      if (!quoting_ && eat("\\Q")) {
        quoting_ = !eat("\\E");
        continue;
      }
      require(quoting_ || !repetition(least, most), "a repetition has nothing to repeat");
      const Program piece = quoting_ ? literal(next()) : atom(depth);
      quoting_ = quoting_ && !eat("\\E");
      append(program, !quoting_ && repetition(least, most) ? repeat(piece, least, most) : piece);
    }
    return program;
  }

  // A brace that starts no repetition is an ordinary character.
  bool repetition(int& least, int& most) {
    const std::string_view start = rest_;
    if (eat("*") || eat("+") || eat("?")) {
      least = start[0] == '+';
      most = start[0] == '?' ? 1 : kUnbounded;
    } else {
      if (!eat("{")) return false;
      least = number(10, 9);
      most = eat(",") ? number(10, 9) : least;
      if (least < 0 || !eat("}")) return rest_ = start, false;
      require(std::max(least, most) <= kMostRepeats && (most == kUnbounded || least <= most),
              "a count of repetitions is out of range");
    }
    eat("?");  // Whether it is lazy does not change what matches in full.
    return true;
  }

  Program repeat(const Program& piece, int least, int most) const {
    const int size = piece.size();
    Program program;
    for (int i = 0; i < std::max(least, most == kUnbounded ? 1 : most); ++i) {
      if (i >= least) program.push_back({Kind::Fork, size + 1});
      append(program, piece);
    }
    if (most == kUnbounded) program.push_back({Kind::Fork, -size});
    return program;
  }

  Program consume(CharacterClass characters) {
    characters.ignores_case = flags_.ignores_case;
    classes_.push_back(std::move(characters));
    return {{Kind::Consume, static_cast<int>(classes_.size()) - 1}};
  }

  Program literal(char32_t character) { return consume({{{character, character}}}); }
  static Program asserting(Assertion what) { return {{Kind::Assert, static_cast<int>(what)}}; }

  Program atom(int depth) {
    if (eat("(")) return group(depth);
    if (eat("[")) return consume(bracketed());
    if (eat("^")) return asserting(flags_.multiline ? Assertion::LineStart : Assertion::TextStart);
    if (eat("$")) return asserting(flags_.multiline ? Assertion::LineEnd : Assertion::TextEnd);
    if (eat("\\A")) return asserting(Assertion::TextStart);
    if (eat("\\z")) return asserting(Assertion::TextEnd);
    if (eat("\\b")) return asserting(Assertion::WordBoundary);
    if (eat("\\B")) return asserting(Assertion::NoWordBoundary);
    CharacterClass characters;
    if (eat(".")) {
      characters.negated = true;
      if (!flags_.dot_takes_newline) characters.ranges.push_back({'\n', '\n'});
    } else if (!escaped_class(characters)) {
      return literal(character());
    }
    return consume(std::move(characters));
  }

  Program group(int depth) {
    const Flags outer = flags_;
    if (eat("?P<") || eat("?<")) {
      require(!eat(">"), "a group's name is empty");
      for (; !eat(">"); next()) {
        require(rest_.empty() || rest_[0] == '_' || digit_value(rest_[0]) < 36,
                "a group's name is invalid; there is no looking behind");
      }
    } else if (eat("?")) {
      for (bool value = true; !eat(":");) {
        const char32_t flag = next();
        if (flag == ')') return {};  // The flags hold for the rest of the enclosing group.
        require(flag == 'i' || flag == 'm' || flag == 's' || flag == 'U' || (flag == '-' && value),
                "a group has an unknown flag; there is no looking ahead");
        if (flag == '-') value = false;
        if (flag == 'i') flags_.ignores_case = value;
        if (flag == 'm') flags_.multiline = value;
        if (flag == 's') flags_.dot_takes_newline = value;
      }
    }
    Program program = alternatives(depth + 1);
    require(eat(")"), "a ( is not closed");
    flags_ = outer;
    return program;
  }

  CharacterClass bracketed() {
    CharacterClass characters;
    characters.negated = eat("^");
    do {
      if (escaped_class(characters) || posix_class(characters)) continue;
      const char32_t first = character();
      const char32_t last = !rest_.starts_with("-]") && eat("-") ? character() : first;
      require(first <= last, "a range is out of order");
      characters.ranges.push_back({first, last});
    } while (!eat("]"));
    return characters;
  }

  void add_named(std::string_view name, bool negated, CharacterClass& characters) const {
    for (const auto& [known, listed] : kNamedClasses) {
      if (known != name) continue;
      const bool is_folded = flags_.ignores_case && (name == "lower" || name == "upper");
      const std::string_view bounds = is_folded ? "AZaz" : listed;
      char32_t gap = 0;
      for (size_t i = 0; i < bounds.size(); gap = bounds[i + 1] + 1, i += 2) {
        const char32_t first = bounds[i], last = bounds[i + 1];
        if (!negated) characters.ranges.push_back({first, last});
        if (negated && gap < first) characters.ranges.push_back({gap, first - 1});
      }
      if (negated) characters.ranges.push_back({gap, kLastCodePoint});
      return;
    }
    require(false, "a class has an unknown name");
  }

  bool escaped_class(CharacterClass& characters) {
    if (rest_.size() < 2 || rest_[0] != '\\') return false;
    const char name = rest_[1] | 32;
    if (name == 'p' || rest_[1] == 'C') unsupported(rest_.substr(0, 2), " in a pattern");
    if (name != 'd' && name != 's' && name != 'w') return false;
    add_named({&name, 1}, rest_[1] != name, characters);
    rest_.remove_prefix(2);
    return true;
  }

  bool posix_class(CharacterClass& characters) {
    if (rest_.find(":]", 2) == rest_.npos || !eat("[:")) return false;
    const bool negated = eat("^");
    const std::string_view name = rest_.substr(0, rest_.find(":]"));
    require(name.size() > 1, "a class has an unknown name");
    add_named(name, negated, characters);
    rest_.remove_prefix(name.size() + 2);
    return true;
  }

  char32_t character() {
    if (!eat("\\")) return next();
    const size_t length = rest_.size();
    if (const int64_t octal = number(8, 3); octal >= 0) {
      require(octal == 0 || length - rest_.size() > 1, "there are no back-references");
      return octal;
    }
    if (eat("x")) {
      const bool braced = eat("{");
      const int64_t value = number(16, braced ? 8 : 2);
      require(
          value >= 0 && value <= kLastCodePoint && (braced ? eat("}") : length - rest_.size() == 3),
          "a hexadecimal escape is invalid");
      return value;
    }
    const char32_t letter = next();
    require(letter < 0x80, "an escape is unknown");
    if (const size_t at = "afnrtv"sv.find(letter); at != rest_.npos) return "\a\f\n\r\t\v"[at];
    require(digit_value(letter) == 36, "an escape is unknown");
    return letter;
  }

  std::string_view pattern_, rest_;
  Flags flags_;
  bool quoting_ = false;
  std::vector<CharacterClass> classes_;
};

}  // namespace

Regex compile_regex(std::string_view pattern) { return Parser(pattern).parse(); }

}  // namespace onnx_light
