#include "core/kernel.h"

namespace onnx_light {
namespace {

// From -1 to 1: the centres of the end pixels with `align_corners`, otherwise their outer edges.
double coordinate(int64_t index, int64_t length, bool align_corners) {
  return length == 1 ? 0 : double(2 * index + 1 - length) / (length - align_corners);
}

// In double, since the terms of a coordinate may cancel.
template <class T, int Rank>
void fill_grid(const Context& ctx, const double* theta, Tensor& grid) {
  const bool align_corners = ctx.node().get_int("align_corners", 0);
  const int64_t width = grid.dim(Rank), height = grid.dim(Rank - 1),
                depth = Rank == 3 ? grid.dim(1) : 1;
  Scratch<double> xs(width);
  for (int64_t i = 0; i < width; ++i) xs[i] = coordinate(i, width, align_corners);
  ctx.parallel_for(grid.dim(0) * depth * height, width * Rank, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const double y = coordinate(row % height, height, align_corners);
      const double z = coordinate(row / height % depth, depth, align_corners);
      const double* m = theta + row / (height * depth) * Rank * (Rank + 1);
      double slope[Rank], base[Rank];
      for (int i = 0; i < Rank; ++i, m += Rank + 1) {
        slope[i] = m[0];
        base[i] = m[1] * y + (Rank == 3 ? m[2] * z : 0) + m[Rank];
      }
      T* out = grid.raw<T>() + row * width * Rank;
      for (const double* x = xs.data(); x < xs.data() + width; ++x) {
#pragma GCC unroll 3
        for (int i = 0; i < Rank; ++i) *out++ = slope[i] * *x + base[i];
      }
    }
  });
}

void affine_grid(Context& ctx) {
  const Tensor theta = ctx.cast(ctx.input(0), DType::Double);
  Shape shape = ctx.input(1).to_ints();
  const int64_t rank = shape.size() - 2;
  OL_CHECK(
      (rank == 2 || rank == 3) && theta.shape() == Shape({shape[0], rank, rank + 1}),
      "theta and size must be [N, 2, 3] and (N, C, H, W), or [N, 3, 4] and (N, C, D, H, W), not ",
      theta.shape(), " and ", shape);
  shape.erase(1);
  shape.push_back(rank);
  Tensor& grid = ctx.output(0, ctx.input(0).dtype(), shape);
  if (grid.size() == 0) return;
  dispatch<float, double>(grid.dtype(), [&]<class T>() {
    (rank == 2 ? fill_grid<T, 2> : fill_grid<T, 3>)(ctx, theta.raw<double>(), grid);
  });
}

OL_REGISTER(KernelDef("AffineGrid", 20)
                .types(kFloats)
                .widen(kHalves, DType::Float)
                .parallel()
                .run(affine_grid));

}  // namespace
}  // namespace onnx_light
