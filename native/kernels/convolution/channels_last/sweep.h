// From a Window over one or two axes to the tiles that the loops take.
#pragma once

#include "kernels/convolution/channels_last/loops.h"
#include "kernels/convolution/window.h"

namespace onnx_light {

// It points at nothing yet.
Sweep sweep_of(const Window& window, int64_t images, int64_t channels, int64_t filters);

inline int64_t window_count(const Sweep& s) {
  return s.images * s.rows.windows * s.columns.windows;
}
inline int64_t tap_count(const Sweep& s) { return checked_mul(s.rows.kernel, s.columns.kernel); }

// The floats of scratch memory that the tiles of so many pixels take, in whole cache lines.
int64_t tiles_size(int64_t pixels, int64_t taps);
PixelTiles tiles_in(float* scratch, int64_t pixels, int64_t taps);

// Calls body(tiles, first, count) on windows [begin, end), so few at a time that their tiles stay
// in the L1 cache.
void for_tiles(Isa isa, const Sweep& sweep, int64_t begin, int64_t end,
               FunctionRef<void(const PixelTiles&, int64_t, int64_t)> body);

}  // namespace onnx_light
