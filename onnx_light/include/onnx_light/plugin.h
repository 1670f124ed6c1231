/* The C interface of a kernel plug-in. plugin.hpp wraps it for C++.
 *
 * A plug-in is a shared library that exports onnx_light_plugin(). What the host passes to a
 * function is valid until that function returns. No exception may leave one. */
#ifndef ONNX_LIGHT_PLUGIN_H
#define ONNX_LIGHT_PLUGIN_H

#include <stdint.h>

/* Raised with every change to this file's layout. The host refuses any other number. */
#define OL_PLUGIN_ABI 1

#ifdef __cplusplus
extern "C" {
#endif

/* Contiguous and row-major. */
typedef struct OlTensor {
  int32_t type; /* As in onnx.TensorProto; 0 if the input is omitted, or its type is not known. */
  int32_t rank; /* Before a run it may be -1, and so may any size. */
  const int64_t* shape;
  const void* data; /* Before a run it is null, unless `create` is given a constant. */
} OlTensor;

/* A single number or string is a list of one. ONNX's defaults are not filled in. */
typedef struct OlAttribute {
  const char* name;
  int64_t count;
  const int64_t* ints;
  const float* floats;
  const char* const* strings;
  OlTensor tensor;
} OlAttribute;

typedef struct OlNode {
  int32_t opset;
  int32_t input_count, output_count, attribute_count;
  const OlTensor* inputs;
  const OlAttribute* attributes;
  const int64_t* parameters; /* In the order of their declaration; defaults, for `accepts`. */
} OlNode;

typedef struct OlRun OlRun;
struct OlRun {
  int32_t threads;
  int32_t input_count, output_count;
  const OlTensor* inputs;
  const int64_t* parameters;
  /* Uninitialised and 64-byte aligned. Null if it cannot be made: then return at once. */
  void* (*output)(OlRun* run, int32_t index, int32_t type, int32_t rank, const int64_t* shape);
  /* Calls body(argument, task, worker) for each task. No two threads have the same `worker`, which
   * is below `threads`. Make the outputs before. */
  void (*parallel)(OlRun* run, int64_t tasks, void (*body)(void*, int64_t, int32_t),
                   void* argument);
};

typedef struct OlParameter {
  const char* name;
  int64_t default_value, minimum, maximum;
} OlParameter;

typedef struct OlKernel {
  const char* domain; /* "" for ONNX's own. */
  const char* op_type;
  const char* implementation;
  int32_t first_opset, last_opset;
  uint64_t
      types; /* Bit t is set if it takes element type t: that of input 0, for most operators. */
  int32_t parameter_count;
  const OlParameter* parameters;
  /* Zero leaves the node to the next plug-in, or to the built-in kernel. */
  int32_t (*accepts)(const OlNode* node);
  /* These two return null, or else a message that stays valid until this thread's next call. */
  const char* (*create)(const OlNode* node, void** state);
  const char* (*run)(const void* state, OlRun* run); /* Several threads may call it at once. */
  void (*destroy)(void* state);
} OlKernel;

typedef struct OlPlugin {
  int32_t abi; /* OL_PLUGIN_ABI. It comes first in every version. */
  int32_t kernel_count;
  const OlKernel* kernels;
} OlPlugin;

__attribute__((visibility("default"))) const OlPlugin* onnx_light_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
