// Attention of the internal domain: Softmax(scale Q K' + mask) V for operands of rank 4, which
// broadcast as in MatMul and Add, and are read and written through their transpositions.
#pragma once

namespace onnx_light::fused_attention {

enum Input { kQ, kK, kV, kMask };

// The axes of each stored operand that hold its batch, heads, rows and columns.
inline constexpr const char* kAxes[] = {"q_axes", "k_axes", "v_axes"};
// The result is transposed by this.
inline constexpr const char* kPermutation = "perm";
// Optional: Q, K and V are one tensor, of which they take so many heads each, in this order.
inline constexpr const char* kHeadCounts = "head_counts";
// Each head of K and V stands for so many.
inline constexpr const char* kRepeats = "repeats";
// As in AttentionProblem.
inline constexpr const char *kScale = "scale", *kSoftcap = "softcap", *kReplacing = "replacing",
                            *kDropsNan = "drops_nan_weights";

}  // namespace onnx_light::fused_attention
