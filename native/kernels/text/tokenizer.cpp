// Tokenizer, of com.microsoft: how scikit-learn's text vectorisers are exported.
#include <algorithm>

#include "core/kernel.h"
#include "kernels/text/matcher.h"
#include "kernels/text/unicode.h"

namespace onnx_light {
namespace {

using Tokens = std::vector<std::string_view>;

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) {
    OL_CHECK(take_character(text) != kMalformed, "the input is not valid UTF-8");
  }
  return count;
}

size_t after_one_character(std::string_view text, const char* at) {
  std::string_view rest = text.substr(at - text.data());
  if (rest.empty()) return text.size() + 1;
  take_character(rest);
  return text.size() - rest.size();
}

class Tokenizer : public Kernel {
 public:
  explicit Tokenizer(Setup& setup)
      : marks_(setup.node().get_int("mark") != 0),
        shortest_(setup.node().get_int("mincharnum")),
        padding_(setup.node().get_string("pad_value")),
        splits_(setup.node().has("separators")) {
    OL_CHECK(shortest_ > 0, "mincharnum must be positive, not ", shortest_);
    std::vector<std::string> patterns = setup.node().get_strings("separators");
    if (!splits_) patterns.emplace_back(setup.node().get_string("tokenexp"));
    OL_CHECK(!patterns.empty(), "separators must not be empty");
    if (patterns.size() == 1 && patterns[0] == (splits_ ? "" : ".")) {
      OL_CHECK(shortest_ == 1, "single characters cannot be ", shortest_, " long");
      splits_ = false, patterns[0] = "(?s).";
    }
    for (const std::string& pattern : patterns) regexes_.push_back(compile_regex(pattern));
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    OL_CHECK(x.rank() == 1 || x.rank() == 2, "the input must be of shape [N, C] or [C], not ",
             x.shape());
    std::vector<Tokens> rows(x.size());
    ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
      std::vector<Matcher> matchers;
      matchers.reserve(regexes_.size());
      for (const Regex& regex : regexes_) matchers.emplace_back(regex);
      for (; i < end; ++i) rows[i] = tokens_of(x.data<std::string>()[i], matchers);
    });
    size_t width = 0;
    for (const Tokens& row : rows) width = std::max(width, row.size() + 2 * marks_);
    Shape shape = x.shape();
    shape.push_back(width);
    std::string* y = ctx.output(0, DType::String, shape).data<std::string>();
    for (const Tokens& row : rows) {
      std::string* const end = y + width;
      if (marks_) *y++ = "\x02";
      y = std::copy(row.begin(), row.end(), y);
      if (marks_) *y++ = "\x03";
      while (y < end) *y++ = padding_;
    }
  }

 private:
  Tokens tokens_of(std::string_view text, std::vector<Matcher>& matchers) const {
    count_characters(text);
    Tokens tokens;
    if (!splits_) {
      for (size_t from = 0; from < text.size();) {
        const std::string_view match = matchers[0].search(text, from);
        if (!match.data()) break;
        const bool kept = keep(match, tokens);
        from = kept ? match.data() + match.size() - text.data()
                    : after_one_character(text, match.data());
      }
      return tokens;
    }
    tokens = {text};
    for (Matcher& matcher : matchers) {
      Tokens finer;
      for (std::string_view token : tokens) split(token, matcher, finer);
      tokens = std::move(finer);
    }
    return tokens;
  }

  void split(std::string_view text, Matcher& separator, Tokens& tokens) const {
    for (size_t from = 0; from <= text.size();) {
      const std::string_view match = separator.search(text, from);
      const size_t end = match.data() ? match.data() - text.data() : text.size();
      keep(text.substr(from, end - from), tokens);
      if (!match.data()) return;
      from = match.empty() ? after_one_character(text, match.data()) : end + match.size();
    }
  }

  bool keep(std::string_view token, Tokens& tokens) const {
    const bool long_enough = shortest_ == 1 ? !token.empty() : count_characters(token) >= shortest_;
    if (long_enough) tokens.push_back(token);
    return long_enough;
  }

  bool marks_;
  int64_t shortest_;
  std::string padding_;
  bool splits_;
  std::vector<Regex> regexes_;
};

OL_REGISTER(KernelDef("Tokenizer", 1)
                .domain("com.microsoft")
                .types(DType::String)
                .parallel(512)
                .create<Tokenizer>());

}  // namespace
}  // namespace onnx_light
