#pragma once

#include <time.h>

#include <cstdint>

namespace onnx_light {

// Monotonic. <chrono> would add a second to the build of each file that tells the time.
inline int64_t nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace onnx_light
