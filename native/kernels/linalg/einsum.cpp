// Einsum, as a chain of matrix products of two operands each.
#include "kernels/elementwise/map.h"
#include "kernels/linalg/einsum_equation.h"
#include "kernels/linalg/operands.h"
#include "kernels/reduction/reduce.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {

OL_SIMD_DECLARE(Loop mul_loops(DType type));

namespace {

// A tensor with a distinct label for each axis. No axis has length 1: those broadcast, and so do
// labels that are absent.
struct Term {
  Tensor tensor;
  Labels labels;

  int64_t axis(int64_t label) const {
    for (int64_t i = 0; i < labels.size(); ++i) {
      if (labels[i] == label) return i;
    }
    return -1;
  }
  int64_t length(int64_t label) const { return axis(label) < 0 ? 1 : tensor.shape()[axis(label)]; }
  int64_t stride(int64_t label) const {
    return axis(label) < 0 ? 0 : tensor.shape().product(axis(label) + 1, labels.size());
  }
  Shape lengths(const Labels& some) const {
    Shape result = some;
    for (int64_t& each : result) each = length(each);
    return result;
  }
  Shape strides(const Labels& some) const {
    Shape result = some;
    for (int64_t& each : result) each = stride(each);
    return result;
  }
  // Whether these axes follow each other, and so can count as one.
  bool has_run(const Labels& run) const {
    for (int64_t i = 1; i < run.size(); ++i) {
      if (axis(run[i]) != axis(run[0]) + i) return false;
    }
    return true;
  }
  int64_t run_stride(const Labels& run) const { return run.empty() ? 1 : stride(run.back()); }
};

Labels filtered(const Labels& labels, const Labels& others, bool among) {
  Labels result;
  for (int64_t label : labels) {
    if (others.contains(label) == among) result.push_back(label);
  }
  return result;
}
Labels among(const Labels& labels, const Labels& others) { return filtered(labels, others, true); }
Labels without(const Labels& labels, const Labels& others) {
  return filtered(labels, others, false);
}
Labels joined(Labels first, const Labels& second) {
  for (int64_t label : second) {
    if (!first.contains(label)) first.push_back(label);
  }
  return first;
}

Term arranged(Context& ctx, const Term& term, const Labels& order) {
  return {strided_copy(ctx, term.tensor, 0, term.lengths(order), term.strides(order)), order};
}

// Takes the diagonal where a label repeats.
Term make_term(Context& ctx, const Tensor& tensor, const Labels& labels) {
  const Shape steps = contiguous_strides(tensor.shape());
  Term term;
  Shape shape, strides;
  for (int64_t i = 0; i < labels.size(); ++i) {
    if (tensor.shape()[i] == 1) continue;
    if (const int64_t axis = term.axis(labels[i]); axis >= 0) {
      strides[axis] += steps[i];
    } else {
      term.labels.push_back(labels[i]), shape.push_back(tensor.shape()[i]),
          strides.push_back(steps[i]);
    }
  }
  term.tensor = strided_copy(ctx, tensor, 0, shape, strides);
  return term;
}

Term summed_down_to(Context& ctx, const Term& term, const Labels& needed) {
  Shape axes = without(term.labels, needed);
  if (axes.empty()) return term;
  for (int64_t& each : axes) each = term.axis(each);
  const Labels kept = among(term.labels, needed);
  return {reduce_axes(ctx, term.tensor, axes, Fold::Sum).reshaped(term.lengths(kept)), kept};
}

Term multiply_elements(Context& ctx, const Term& a, const Term& b, const Labels& order) {
  const Tensor left = arranged(ctx, a, order).tensor, right = arranged(ctx, b, order).tensor;
  Term product{Tensor(left.dtype(), broadcast_shape({&left, &right})), order};
  map_into(ctx, OL_SIMD(ctx.isa(), mul_loops)(left.dtype()), {&left, &right}, product.tensor);
  return product;
}

// As it is, if its rows and its columns are runs and one of the two is contiguous.
Term as_matrices(Context& ctx, const Term& term, const Labels& batch, const Labels& rows,
                 const Labels& columns) {
  const bool fits =
      term.has_run(rows) && term.has_run(columns) && !batch.contains(term.labels.back());
  return fits ? term : arranged(ctx, term, joined(joined(batch, rows), columns));
}

// `needed` are the labels of the output, in its order, and then those of the other operands.
Term contract(Context& ctx, Term a, Term b, const Labels& needed) {
  a = summed_down_to(ctx, a, joined(needed, b.labels));
  b = summed_down_to(ctx, b, joined(needed, a.labels));
  const Labels kept = among(needed, joined(a.labels, b.labels)), inner = without(a.labels, needed);
  if (inner.empty()) return multiply_elements(ctx, a, b, kept);
  if (!kept.empty() && !b.labels.contains(kept.back())) std::swap(a, b);  // Saves a transposition.

  const Labels batch = among(among(kept, a.labels), b.labels);
  const Labels rows = without(a.labels, b.labels), columns = without(b.labels, a.labels);
  a = as_matrices(ctx, a, batch, rows, inner);
  b = as_matrices(ctx, b, batch, inner, columns);
  const Shape counts = a.lengths(batch), a_strides = a.strides(batch), b_strides = b.strides(batch);
  Shape shape = a.lengths(joined(batch, rows));
  shape.append(b.lengths(columns));
  Term c{Tensor(a.tensor.dtype(), shape), joined(joined(batch, rows), columns)};
  dispatch_product(c.tensor.dtype(), [&]<class T>() {
    const int64_t m = a.lengths(rows).product(), n = b.lengths(columns).product();
    const Product<T> common{.m = m,
                            .n = n,
                            .k = a.lengths(inner).product(),
                            .a = {a.tensor.data<T>(), a.run_stride(rows), a.run_stride(inner)},
                            .b = {b.tensor.data<T>(), b.run_stride(inner), b.run_stride(columns)},
                            .c = c.tensor.data<T>(),
                            .c_stride = n};
    const auto locate = [&](Product<T>& p) {
      p.a.data += offset_of_item(p.item, counts, a_strides);
      p.b.data += offset_of_item(p.item, counts, b_strides);
      p.c += p.item * m * n;
    };
    gemm_batch<T>(ctx, counts.product(), common, locate, GemmTuning::of(ctx));
  });
  return c;
}

// The length of each label, which all operands must agree on.
class LabelLengths {
 public:
  void note(const Labels& labels, const Shape& shape) {
    for (int64_t i = 0; i < labels.size(); ++i) {
      for (int64_t j = 0; j < i; ++j) {
        OL_CHECK(labels[i] != labels[j] || shape[i] == shape[j], "the shape ", shape,
                 " has no diagonal");
      }
      const int64_t known = of(labels[i]);
      OL_CHECK(known == 1 || shape[i] == 1 || known == shape[i], "axis ", i, " of ", shape,
               " has the length ", known, " in another operand");
      if (known == 1 && shape[i] != 1) labels_.push_back(labels[i]), lengths_.push_back(shape[i]);
    }
  }
  int64_t of(int64_t label) const {
    for (int64_t i = 0; i < labels_.size(); ++i) {
      if (labels_[i] == label) return lengths_[i];
    }
    return 1;
  }
  bool has_empty() const { return lengths_.contains(0); }

 private:
  Labels labels_;
  Shape lengths_;
};

class Einsum : public Kernel {
 public:
  explicit Einsum(Setup& setup) : equation_(setup.node().get_string("equation")) {
    OL_CHECK(equation_.operand_count() == setup.input_count(), "the equation has ",
             equation_.operand_count(), " operands but the node has ", setup.input_count());
  }

  void run(Context& ctx) const override {
    int64_t ellipsis = 0;
    for (int i = 0; i < ctx.input_count(); ++i) {
      require_same_type(ctx.input(0), ctx.input(i));
      ellipsis = std::max(ellipsis, equation_.ellipsis_rank(i, ctx.input(i).shape()));
    }
    const auto labels_of = [&](int64_t i) {
      return equation_.operand_labels(i, ctx.input(i).shape(), ellipsis);
    };
    LabelLengths lengths;
    for (int i = 0; i < ctx.input_count(); ++i) lengths.note(labels_of(i), ctx.input(i).shape());
    const Labels output = equation_.output_labels(ellipsis);
    Shape shape = output;
    for (int64_t& each : shape) each = lengths.of(each);
    if (lengths.has_empty()) return ctx.set_output(0, Tensor::zeros(ctx.input(0).dtype(), shape));
    const Term result = summed_down_to(ctx, contract_all(ctx, labels_of, output, lengths), output);
    ctx.set_output(0, arranged(ctx, result, output).tensor.reshaped(shape));
  }

 private:
  // Greedily: next comes the operand that leaves the smallest intermediate result.
  static Term contract_all(Context& ctx, FunctionRef<Labels(int64_t)> labels_of,
                           const Labels& output, const LabelLengths& lengths) {
    Term result = make_term(ctx, ctx.input(0), labels_of(0));
    for (Shape waiting = axis_range(1, ctx.input_count()); !waiting.empty();) {
      int64_t best = -1;
      double best_size = 0;
      Labels best_needed;
      for (int64_t candidate : waiting) {
        Labels needed = output;
        for (int64_t other : without(waiting, {candidate}))
          needed = joined(needed, labels_of(other));
        double size = 1;
        for (int64_t label : among(needed, joined(result.labels, labels_of(candidate))))
          size *= lengths.of(label);
        if (best < 0 || size < best_size) best = candidate, best_size = size, best_needed = needed;
      }
      result = contract(ctx, result, make_term(ctx, ctx.input(best), labels_of(best)), best_needed);
      waiting = without(waiting, {best});
    }
    return result;
  }

  EinsumEquation equation_;
};

OL_REGISTER(with_product_types(KernelDef("Einsum", 12), kIntegers).parallel().create<Einsum>());

}  // namespace
}  // namespace onnx_light
