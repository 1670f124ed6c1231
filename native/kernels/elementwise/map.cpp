#include "kernels/elementwise/map.h"

#include <cstring>

#include "core/streaming.h"
#include "core/strided.h"
#include "kernels/elementwise/repeat.h"

namespace onnx_light {
namespace {

// Small enough that the blocks of all operands stay in L1 together.
constexpr int64_t kBlockBytes = 4096;
// Shorter runs are gathered into blocks, because a call per run would cost more than its work.
constexpr int64_t kShortestRun = 48;
// The same where an input has one value for each run, which is staged either way.
constexpr int64_t kShortestColumnRun = 256;

struct alignas(64) Block {
  char bytes[kBlockBytes + kRepeatSlack];
};

// Whether the input has one value for each run, in the order of the runs.
bool is_column(const StridedLoop& strided, const Tensor& input, int k) {
  return strided.shape().size() == 2 && strided.step(k) == 0 && input.size() == strided.shape()[0];
}

// One thread's walk over a range of the output.
class Walk {
 public:
  Walk(Loop loop, MapInputs inputs, Tensor& output, Isa isa, bool widens, bool streams)
      : loop_(loop),
        inputs_(inputs.begin()),
        input_count_(inputs.size()),
        output_(output),
        output_size_(output.item_size()),
        isa_(isa),
        narrows_(widens && kHalves.contains(output.dtype())),
        streams_(streams) {
    int64_t widest = narrows_ ? sizeof(float) : output_size_;
    needs_blocks_ = narrows_;
    for (int k = 0; k < input_count_; ++k) {
      sizes_[k] = inputs_[k]->item_size();
      widens_[k] = widens && kHalves.contains(inputs_[k]->dtype());
      widest = std::max<int64_t>(widest, widens_[k] ? sizeof(float) : sizes_[k]);
      needs_blocks_ |= widens_[k];
    }
    block_length_ = kBlockBytes / widest;
  }

  ~Walk() {
    if (streams_) end_streaming();
  }

  // One stretch along which each input advances by one element, or stays on one.
  void run(int64_t position, const int64_t* offsets, const bool* repeats, int64_t count) {
    const char* sources[kMaxMapInputs];
    const bool is_direct = !needs_blocks_ && (!streams_ || starts_line(position));
    int64_t advance[kMaxMapInputs], length = is_direct ? count : block_length_;
    for (int k = 0; k < input_count_; ++k) {
      sources[k] = inputs_[k]->raw() + offsets[k] * sizes_[k];
      advance[k] = repeats[k] ? 0 : sizes_[k];
      if (repeats[k]) {
        sources[k] = repeat(k, sources[k], std::min(count, block_length_));
        length = block_length_;
      }
    }
    for (int64_t done = 0; done < count; done += length) {
      const void* block[kMaxMapInputs];
      for (int k = 0; k < input_count_; ++k) block[k] = sources[k] + done * advance[k];
      compute(block, position + done, std::min(length, count - done));
    }
  }

  void gather(const StridedLoop& strided, int64_t begin, int64_t end) {
    // With whole runs to a block, an input that repeats every run needs gathering only once.
    const int64_t length = block_length_ - block_length_ % strided.run_length();
    for (int64_t position = begin; position < end; position += length) {
      const int64_t count = std::min(length, end - position);
      const void* block[kMaxMapInputs];
      for (int k = 0; k < input_count_; ++k) {
        const bool is_whole = inputs_[k]->size() == output_.size();
        const bool is_periodic = inputs_[k]->size() == (strided.step(k) ? strided.run_length() : 1);
        if (!is_whole && (position == begin || !is_periodic)) stage(strided, k, position, count);
        block[k] = is_whole ? inputs_[k]->raw() + position * sizes_[k] : staged_[k].bytes;
      }
      compute(block, position, count);
    }
  }

 private:
  bool starts_line(int64_t position) const {
    return reinterpret_cast<uintptr_t>(output_.raw() + position * output_size_) % alignof(Block) ==
           0;
  }

  const char* repeat(int k, const char* element, int64_t count) {
    if (element != repeated_[k] || count > repeated_count_[k]) {
      OL_SIMD(isa_, repeat_each)(element, 1, sizes_[k], count, staged_[k].bytes);
      repeated_[k] = element;
      repeated_count_[k] = count;
    }
    return staged_[k].bytes;
  }

  void stage(const StridedLoop& strided, int k, int64_t first, int64_t total) {
    if (is_column(strided, *inputs_[k], k)) {
      const int64_t run = strided.run_length(), head = std::min(total, (run - first % run) % run);
      const int64_t whole = (total - head) / run, size = sizes_[k];
      const char* source = inputs_[k]->raw() + first / run * size;
      char* target = staged_[k].bytes;
      for (const auto& [items, times] : {std::pair<int64_t, int64_t>{head > 0, head},
                                         {whole, run},
                                         {(total - head) % run > 0, (total - head) % run}}) {
        OL_SIMD(isa_, repeat_each)(source, items, size, times, target);
        source += items * size, target += items * times * size;
      }
      return;
    }
    const int64_t step = strided.step(k);
    dispatch_by_size(inputs_[k]->dtype(), [&]<class T>() {
      const char* source = inputs_[k]->raw();
      char* target = staged_[k].bytes;
      strided.for_each_run(first, first + total, [&](int64_t, const int64_t* at, int64_t count) {
        for (int64_t i = 0; i < count; ++i, target += sizeof(T)) {
          std::memcpy(target, source + (at[k] + i * step) * sizeof(T), sizeof(T));
        }
      });
    });
  }

  void compute(const void** block, int64_t position, int64_t count) {
    for (int k = 0; k < input_count_; ++k) {
      if (!widens_[k]) continue;
      convert(inputs_[k]->dtype(), block[k], DType::Float, widened_[k].bytes, count, isa_);
      block[k] = widened_[k].bytes;
    }
    char* const target = output_.raw() + position * output_size_;
    if (!narrows_ && (!streams_ || starts_line(position)))
      return loop_(block, target, count, streams_);
    char* const result = streams_ ? result_.bytes : target;
    loop_(block, narrows_ ? wide_result_.bytes : result, count, false);
    if (narrows_) convert(DType::Float, wide_result_.bytes, output_.dtype(), result, count, isa_);
    if (streams_) stream_bytes(isa_, result, target, count * output_size_);
  }

  const Loop loop_;
  const Tensor* const* const inputs_;
  const int input_count_;
  Tensor& output_;
  const int64_t output_size_;
  const Isa isa_;
  const bool narrows_, streams_;
  bool needs_blocks_, widens_[kMaxMapInputs];
  int64_t block_length_, sizes_[kMaxMapInputs], repeated_count_[kMaxMapInputs] = {};
  const char* repeated_[kMaxMapInputs] = {};
  Block staged_[kMaxMapInputs], widened_[kMaxMapInputs], wide_result_, result_;
};

void walk(const NodeScope& scope, Loop loop, MapInputs inputs, Tensor& output, bool widens) {
  int64_t traffic = output.bytes();
  bool is_flat = true, is_in_place = false;
  for (const Tensor* input : inputs) {
    traffic += input->bytes();
    is_flat &= input->size() == output.size() || input->size() == 1;
    is_in_place |= input->raw() == output.raw();
  }
  const bool streams = !is_in_place && pays_to_stream(traffic, scope.threads());
  const int count = inputs.size();
  const Tensor* const* tensors = inputs.begin();
  bool repeats[kMaxMapInputs] = {};

  if (is_flat) {
    for (int k = 0; k < count; ++k) repeats[k] = tensors[k]->size() != output.size();
    return scope.parallel_for(output.size(), [&](int64_t begin, int64_t end) {
      int64_t offsets[kMaxMapInputs];
      for (int k = 0; k < count; ++k) offsets[k] = repeats[k] ? 0 : begin;
      Walk(loop, inputs, output, scope.isa(), widens, streams)
          .run(begin, offsets, repeats, end - begin);
    });
  }
  const auto strides = [&](int k) {
    return broadcast_strides(tensors[k < count ? k : 0]->shape(), output.shape());
  };
  const StridedLoop strided(output.shape(), {strides(0), strides(1), strides(2)});
  int64_t shortest_run = kShortestRun;
  for (int k = 0; k < count; ++k) {
    repeats[k] = strided.step(k) == 0;
    if (is_column(strided, *tensors[k], k)) shortest_run = kShortestColumnRun;
  }
  scope.parallel_for(output.size(), [&](int64_t begin, int64_t end) {
    Walk walk(loop, inputs, output, scope.isa(), widens, streams);
    if (strided.run_length() < shortest_run) return walk.gather(strided, begin, end);
    strided.for_each_run(begin, end, [&](int64_t position, const int64_t* offsets, int64_t length) {
      walk.run(position, offsets, repeats, length);
    });
  });
}

}  // namespace

DType compute_type(DType type) { return kHalves.contains(type) ? DType::Float : type; }

Tensor coefficient(const Tensor& x, double value) {
  return Tensor::scalar(compute_type(x.dtype()), value);
}

void map_into(const NodeScope& scope, Loop loop, MapInputs inputs, Tensor& output) {
  walk(scope, loop, inputs, output, true);
}

void map_bits_into(const NodeScope& scope, Loop loop, MapInputs inputs, Tensor& output) {
  walk(scope, loop, inputs, output, false);
}

Shape broadcast_shape(MapInputs inputs) {
  Shape shape = inputs.begin()[0]->shape();
  for (const Tensor* input : inputs) {
    if (input->rank() > 0 && !(input->shape() == shape)) {
      shape = broadcast_shapes(shape, input->shape());
    }
  }
  return shape;
}

void require_same_type(const Tensor& a, const Tensor& b) {
  OL_CHECK(a.dtype() == b.dtype(), "the inputs must have one type, not ", a.dtype(), " and ",
           b.dtype());
}

Tensor broadcast_sum(const NodeScope& scope, const Tensor& a, const Tensor& b) {
  require_same_type(a, b);
  Tensor sum(a.dtype(), broadcast_shape({&a, &b}));
  map_into(scope, OL_SIMD(scope.isa(), add_loops)(compute_type(a.dtype())), {&a, &b}, sum);
  return sum;
}

void run_map(Context& ctx, LoopFinder find, MapInputs inputs, DType output_type) {
  const DType type = inputs.begin()[0]->dtype();
  const Loop loop = find(ctx.isa(), compute_type(type));
  if (output_type == DType::Undefined) output_type = type;
  map_into(ctx, loop, inputs, ctx.output_in_place(0, output_type, broadcast_shape(inputs), {0, 1}));
}

}  // namespace onnx_light
