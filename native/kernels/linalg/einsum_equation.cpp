#include "kernels/linalg/einsum_equation.h"

namespace onnx_light {
namespace {

constexpr int64_t kEllipsis = '.';

Labels parse_term(std::string_view term) {
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    const char c = term[i];
    if (term.substr(i, 3) == "..." && !labels.contains(kEllipsis)) {
      i += 2;
    } else {
      OL_CHECK((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'), "the term '", term,
               "' must consist of letters and at most one '...'");
    }
    labels.push_back(c);
  }
  return labels;
}

Labels expanded(const Labels& term, int64_t first, int64_t end) {
  Labels labels;
  for (int64_t label : term) {
    if (label != kEllipsis) labels.push_back(label);
    for (int64_t i = first; i < end && label == kEllipsis; ++i)
      labels.push_back(kFirstEllipsisLabel + i);
  }
  return labels;
}

}  // namespace

EinsumEquation::EinsumEquation(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);
  for (size_t start = 0; start <= left.size();) {
    const size_t comma = std::min(left.find(',', start), left.size());
    operands_.push_back(parse_term(left.substr(start, comma - start)));
    start = comma + 1;
  }
  if (arrow == std::string::npos) {
    output_ = {kEllipsis};
    for (int64_t letter = 'A'; letter <= 'z'; ++letter) {
      if (occurrences(letter) == 1) output_.push_back(letter);
    }
    return;
  }
  for (int64_t label : parse_term(std::string_view(compact).substr(arrow + 2))) {
    OL_CHECK(!output_.contains(label), "the output of '", text, "' repeats a letter");
    OL_CHECK(label == kEllipsis || occurrences(label) > 0, "the output of '", text,
             "' has a letter that no operand has");
    output_.push_back(label);
  }
}

int64_t EinsumEquation::occurrences(int64_t label) const {
  int64_t count = 0;
  for (const Labels& term : operands_) {
    for (int64_t each : term) count += each == label;
  }
  return count;
}

int64_t EinsumEquation::ellipsis_rank(int64_t operand, const Shape& shape) const {
  const bool has_ellipsis = operands_[operand].contains(kEllipsis);
  const int64_t letters = operands_[operand].size() - has_ellipsis;
  OL_CHECK(has_ellipsis ? shape.size() >= letters : shape.size() == letters, "operand ", operand,
           " has the shape ", shape, " but ", letters, " letters");
  return shape.size() - letters;
}

Labels EinsumEquation::operand_labels(int64_t operand, const Shape& shape,
                                      int64_t longest_ellipsis) const {
  return expanded(operands_[operand], longest_ellipsis - ellipsis_rank(operand, shape),
                  longest_ellipsis);
}

Labels EinsumEquation::output_labels(int64_t longest_ellipsis) const {
  return expanded(output_, 0, longest_ellipsis);
}

}  // namespace onnx_light
