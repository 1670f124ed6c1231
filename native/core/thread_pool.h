// The process's one pool of threads. Kernels reach it through Context.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace onnx_light {

inline constexpr int kMaxThreads = 1024;

// Runs body(task, worker) for every task in [0, tasks), on the caller and up to threads - 1 others,
// and rethrows the first exception. No two threads share a `worker`, which is below `threads`.
// While the pool serves another call, nested or from another thread, the caller works alone.
void run_on_pool(int threads, int64_t tasks, FunctionRef<void(int64_t, int)> body);

}  // namespace onnx_light
