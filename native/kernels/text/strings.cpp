// StringConcat, StringSplit and StringNormalizer.
#include "core/kernel.h"
#include "core/strided.h"
#include "kernels/ml/vocabulary.h"
#include "kernels/text/unicode.h"

namespace onnx_light {
namespace {

// A string costs what dozens of numbers do.
constexpr int64_t kMinimumStrings = 4096;

void run_string_concat(Context& ctx) {
  const Tensor &a = ctx.input(0), &b = ctx.input(1);
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const StridedLoop loop(
      shape, {broadcast_strides(a.shape(), shape), broadcast_strides(b.shape(), shape)});
  const std::string *left = a.data<std::string>(), *right = b.data<std::string>();
  std::string* y = ctx.output(0, DType::String, shape).data<std::string>();
  ctx.parallel_for(shape.product(), [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](int64_t position, const int64_t* offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const std::string& head = left[offsets[0] + i * loop.step(0)];
        const std::string& tail = right[offsets[1] + i * loop.step(1)];
        y[position + i].reserve(head.size() + tail.size());
        y[position + i].append(head).append(tail);
      }
    });
  });
}

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Returns the number of pieces, and stores them unless `pieces` is null. A negative `splits` is no
// limit.
int64_t split_text(std::string_view text, std::string_view delimiter, int64_t splits,
                   std::string* pieces) {
  for (int64_t count = 0;;) {
    size_t end = 0;
    if (delimiter.empty()) {
      while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
      while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
      if (text.empty()) return count;
      while (end < text.size() && !is_space(text[end])) ++end;
    } else {
      end = text.find(delimiter);
    }
    if (count == splits) end = text.size();
    if (pieces) pieces[count] = text.substr(0, end);
    ++count;
    if (end >= text.size()) return count;
    text.remove_prefix(end + delimiter.size());
  }
}

void run_string_split(Context& ctx) {
  const Tensor& x = ctx.input(0);
  const std::string* texts = x.data<std::string>();
  const std::string_view delimiter = ctx.node().get_string("delimiter", "");
  const int64_t splits = ctx.node().get_int("maxsplit", -1);
  int64_t* counts = ctx.output(1, DType::Int64, x.shape()).data<int64_t>();
  ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) counts[i] = split_text(texts[i], delimiter, splits, nullptr);
  });
  int64_t width = 0;
  for (int64_t i = 0; i < x.size(); ++i) width = std::max(width, counts[i]);
  Shape shape = x.shape();
  shape.push_back(width);
  std::string* y = ctx.output(0, DType::String, shape).data<std::string>();
  ctx.parallel_for(x.size(), [&](int64_t i, int64_t end) {
    for (; i < end; ++i) split_text(texts[i], delimiter, splits, y + i * width);
  });
}

class StringNormalizer : public Kernel {
 public:
  explicit StringNormalizer(Setup& setup)
      : action_(static_cast<Action>(
            setup.node().get_choice("case_change_action", {"NONE", "LOWER", "UPPER"}))),
        is_case_sensitive_(setup.node().get_int("is_case_sensitive", 0)),
        stopwords_(comparable(setup.node().get_strings("stopwords"))) {
    const std::string_view locale = setup.node().get_string("locale", "");
    if (locale.starts_with("tr") || locale.starts_with("az")) {
      unsupported("locale '", locale, "', whose letter case has rules of its own");
    }
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    OL_CHECK(x.rank() == 1 || (x.rank() == 2 && x.dim(0) == 1),
             "the input must be of shape [C] or [1, C], not ", x.shape());
    Tensor y(DType::String, {std::max<int64_t>(x.size(), 1)});
    const std::string* texts = x.data<std::string>();
    std::string* kept = y.data<std::string>();
    int64_t count = 0;
    std::string lowered;
    for (int64_t i = 0; i < x.size(); ++i) {
      if (is_stopword(texts[i], lowered)) continue;
      if (action_ == Action::None) {
        kept[count++] = texts[i];
      } else {
        change_case(texts[i], action_ == Action::Upper, kept[count++]);
      }
    }
    Shape shape = x.shape();
    shape.back() = std::max<int64_t>(count, 1);
    ctx.set_output(0, y.view(0, shape));
  }

 private:
  enum class Action { None, Lower, Upper };

  Tensor comparable(const std::vector<std::string>& words) const {
    Tensor keys = Tensor::borrow(DType::String, {std::ssize(words)}, words.data()).clone();
    for (int64_t i = 0; !is_case_sensitive_ && i < keys.size(); ++i) {
      change_case(words[i], false, keys.data<std::string>()[i]);
    }
    return keys;
  }

  bool is_stopword(const std::string& text, std::string& lowered) const {
    const int64_t count = stopwords_.keys().size();
    if (count == 0) return false;
    if (!is_case_sensitive_) change_case(text, false, lowered);
    return stopwords_.find(is_case_sensitive_ ? text : lowered) < count;
  }

  Action action_;
  bool is_case_sensitive_;
  Vocabulary stopwords_;
};

OL_REGISTER(KernelDef("StringConcat", 20)
                .types(DType::String)
                .parallel(kMinimumStrings)
                .run(run_string_concat));
OL_REGISTER(KernelDef("StringSplit", 20)
                .types(DType::String)
                .parallel(kMinimumStrings)
                .run(run_string_split));
OL_REGISTER(KernelDef("StringNormalizer", 10).types(DType::String).create<StringNormalizer>());

}  // namespace
}  // namespace onnx_light
