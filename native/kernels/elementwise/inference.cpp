// The types and shapes of results that are like their inputs, or like their broadcast.
#include "graph/inference.h"

namespace onnx_light {
namespace {

void broadcast_inputs(Inference& f, int step = 1, int count = INT32_MAX) {
  Shape shape;
  for (int i = 0; i < std::ssize(f.node.inputs) && i < count; i += step) {
    if (!f.has_shape(i)) return;
    shape = f.broadcast(shape, f.shape(i));
  }
  f.set_shape(0, shape);
}

void broadcasting(Inference& f) {
  f.set_type(0, f.type(0));
  broadcast_inputs(f);
}

void comparing(Inference& f) {
  f.set_type(0, DType::Bool);
  broadcast_inputs(f);
}

void where(Inference& f) {
  f.set_type(0, f.type(1));
  broadcast_inputs(f);
}

void quantized_binary(Inference& f) {
  f.set_type(0, f.type(0));
  broadcast_inputs(f, 3, 4);
}

void with_type(Inference& f, DType type) {
  f.set_type(0, type);
  if (f.has_shape(0)) f.set_shape(0, f.shape(0));
}

void identity(Inference& f) {
  f.set_like(0, 0);
  if (const auto entries = f.entries(0)) f.set_entries(*entries);
}

void cast(Inference& f) {
  with_type(f, to_dtype(f.node.get_int("to")));
  if (const auto entries = f.entries(0)) f.set_entries(*entries);
}

void quantize(Inference& f) {
  const int64_t named = f.node.get_int("output_dtype", 0);
  with_type(f, f.has_input(2) ? f.type(2) : named ? to_dtype(named) : DType::UInt8);
}

void dequantize(Inference& f) {
  const int64_t named = f.node.get_int("output_dtype", 0);
  with_type(f, named                         ? to_dtype(named)
               : kFloats.contains(f.type(1)) ? f.type(1)
                                             : DType::Undefined);
}

void quantize_dynamically(Inference& f) {
  with_type(f, DType::UInt8);
  f.set_type(1, DType::Float), f.set_shape(1, {});
  f.set_type(2, DType::UInt8), f.set_shape(2, {});
}

// The result has the scale's type, which need not be the input's.
void rms_normalization(Inference& f) {
  with_type(f, f.type(0) == f.type(1) ? f.type(0) : DType::Undefined);
}

void skip_normalization(Inference& f) { f.set_like(0, 0), f.set_like(3, 0); }

void embed_normalization(Inference& f) {
  f.set_type(0, f.type(2)), f.set_type(1, DType::Int32), f.set_type(2, f.type(2));
  if (f.has_shape(0) && f.shape(0).size() == 2 && f.has_shape(2) && f.shape(2).size() == 2) {
    f.set_shape(0, {f.shape(0)[0], f.shape(0)[1], f.shape(2)[1]});
  }
}

OL_INFER("",
         "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Ceil Celu Clip Cos "
         "Cosh CumProd CumSum Dropout Elu Erf Exp Expm1 Floor Gelu GroupNormalization HardSigmoid "
         "HardSwish Hardmax InstanceNormalization LRN LayerNormalization LeakyRelu Log Log1p "
         "LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Not Reciprocal Relu "
         "ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink "
         "Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt SwiGLU Swish Tan Tanh TensorScatter "
         "ThresholdedRelu Trilu",
         like_first_input);
OL_INFER("",
         "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Or PRelu Pow "
         "Sub Sum Xor",
         broadcasting);
OL_INFER("", "Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual", comparing);
OL_INFER(kInternalDomain, "SwiGLU", broadcasting);
OL_INFER("", "Where", where);
OL_INFER("", "Identity", identity);
OL_INFER("", "Cast", cast);
OL_INFER("", "CastLike", [](Inference& f) { with_type(f, f.type(1)); });
OL_INFER("", "RandomNormalLike RandomUniformLike",
         [](Inference& f) { with_type(f, f.node.has("dtype") ? DType::Undefined : f.type(0)); });
OL_INFER("", "QuantizeLinear", quantize);
OL_INFER("", "DequantizeLinear", dequantize);
OL_INFER("", "DynamicQuantizeLinear", quantize_dynamically);
OL_INFER("", "RMSNormalization SimplifiedLayerNormalization", rms_normalization);

OL_INFER("com.microsoft",
         "BiasGelu FastGelu Gelu QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuickGelu "
         "RotaryEmbedding",
         like_first_input);
OL_INFER("com.microsoft", "QLinearAdd QLinearMul", quantized_binary);
OL_INFER("com.microsoft", "QLinearConcat QLinearWhere",
         [](Inference& f) { f.set_type(0, f.type(1)); });
OL_INFER("com.microsoft", "QuantizeLinear", quantize);
OL_INFER("com.microsoft", "DequantizeLinear", dequantize);
OL_INFER("com.microsoft", "SkipLayerNormalization SkipSimplifiedLayerNormalization",
         skip_normalization);
OL_INFER("com.microsoft", "MurmurHash3", [](Inference& f) {
  f.set_type(0, f.node.get_int("positive", 1) ? DType::UInt32 : DType::Int32);
});
OL_INFER("com.microsoft", "Tokenizer", [](Inference& f) { f.set_type(0, DType::String); });
OL_INFER("com.microsoft", "EmbedLayerNormalization", embed_normalization);

}  // namespace
}  // namespace onnx_light
