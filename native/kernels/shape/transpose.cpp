// Transpose, and DepthToSpace and SpaceToDepth, which transpose a tensor seen with six axes.
#include "core/kernel.h"
#include "kernels/shape/strided_copy.h"

namespace onnx_light {
namespace {

void run_transpose(Context& ctx) {
  const Tensor& x = ctx.input(0);
  Shape permutation = ctx.node().get_ints("perm");
  if (permutation.empty()) {
    for (int64_t axis = x.rank() - 1; axis >= 0; --axis) permutation.push_back(axis);
  }
  ctx.set_output(0, transpose(ctx, x, permutation));
}

struct BlockedImage {
  explicit BlockedImage(const Context& ctx)
      : block(ctx.node().get_int("blocksize")),
        channel_first(ctx.node().get_choice("mode", {"DCR", "CRD"}) == 1) {
    const Shape& shape = ctx.input(0).shape();
    OL_CHECK(shape.size() == 4, "the input must have four axes, not shape ", shape);
    OL_CHECK(block > 0, "blocksize must be positive, not ", block);
    batch = shape[0], channels = shape[1], height = shape[2], width = shape[3];
    area = checked_mul(block, block);
  }

  int64_t block;
  bool channel_first;
  int64_t area, batch, channels, height, width;
};

void run_depth_to_space(Context& ctx) {
  const auto [block, channel_first, area, batch, channels, height, width] = BlockedImage(ctx);
  OL_CHECK(channels % area == 0, channels, " channels do not divide into blocks of ", area);
  const int64_t depth = channels / area;
  const Tensor x =
      ctx.input(0).reshaped(channel_first ? Shape{batch, depth, block, block, height, width}
                                          : Shape{batch, block, block, depth, height, width});
  const Tensor y =
      transpose(ctx, x, channel_first ? Shape{0, 1, 4, 2, 5, 3} : Shape{0, 3, 4, 1, 5, 2});
  ctx.set_output(0, y.reshaped({batch, depth, height * block, width * block}));
}

void run_space_to_depth(Context& ctx) {
  const auto [block, channel_first, area, batch, channels, height, width] = BlockedImage(ctx);
  OL_CHECK(height % block == 0 && width % block == 0, "an image of ", height, " by ", width,
           " does not divide into blocks of ", block, " by ", block);
  const Tensor x =
      ctx.input(0).reshaped({batch, channels, height / block, block, width / block, block});
  const Tensor y =
      transpose(ctx, x, channel_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4});
  ctx.set_output(0, y.reshaped({batch, channels * area, height / block, width / block}));
}

OL_REGISTER(KernelDef("Transpose", 1).types(kAllTypes).parallel().run(run_transpose));
OL_REGISTER(KernelDef("DepthToSpace", 1).types(kAllTypes).parallel().run(run_depth_to_space));
OL_REGISTER(KernelDef("SpaceToDepth", 1).types(kAllTypes).parallel().run(run_space_to_depth));

}  // namespace
}  // namespace onnx_light
