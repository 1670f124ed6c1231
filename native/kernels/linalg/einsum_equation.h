// The equation of an Einsum, and what it means for operands of given shapes.
#pragma once

#include "core/kernel.h"

namespace onnx_light {

// A label is a letter's code, or kFirstEllipsisLabel + i for the ellipsis' dimension i.
using Labels = Shape;
inline constexpr int64_t kFirstEllipsisLabel = 128;

class EinsumEquation {
 public:
  explicit EinsumEquation(std::string_view text);

  int64_t operand_count() const { return operands_.size(); }
  // How many dimensions the ellipsis covers in this operand.
  int64_t ellipsis_rank(int64_t operand, const Shape& shape) const;
  // A shorter ellipsis is aligned with the end of the longest, as in broadcasting.
  Labels operand_labels(int64_t operand, const Shape& shape, int64_t longest_ellipsis) const;
  Labels output_labels(int64_t longest_ellipsis) const;

 private:
  int64_t occurrences(int64_t label) const;

  std::vector<Labels> operands_;
  Labels output_;
};

}  // namespace onnx_light
