// The types and shapes of what these passes make.
#include "graph/inference.h"

#include "kernels/quantization/dense_tail.h"

namespace onnx_light {
namespace {

void dense_layer(Inference& f, int64_t columns, int residual) {
  f.set_type(0, DType::Float);
  Shape shape = f.shape(0);
  if (shape.empty()) return;
  shape.back() = columns;
  f.set_shape(0, f.has_input(residual) ? f.broadcast(shape, f.shape(residual)) : shape);
}

OL_INFER(kInternalDomain, "MatMulNBits", [](Inference& f) {
  dense_layer(f, std::max<int64_t>(-1, f.node.get_int("N")), kNBitsBias + 1);
});
OL_INFER(kInternalDomain, "MatMulIntegerToFloat", [](Inference& f) {
  if (f.shape(1).size() == 2) dense_layer(f, f.shape(1)[1], kIntegerToFloatBias + 1);
});
OL_INFER(kInternalDomain, "QGemm", [](Inference& f) {
  const int64_t m = f.shape(0).size() == 2 ? f.shape(0)[f.node.get_int("transA", 0) != 0] : -1;
  f.set_shape(0, {m, f.shape(3).size() == 2 ? f.shape(3)[!f.node.get_int("transB", 0)] : -1});
});
OL_INFER(kInternalDomain, "LookUp",
         [](Inference& f) { f.set_type(0, f.type(1)), f.set_shape(0, f.shape(0)); });
OL_INFER("com.microsoft", "NhwcMaxPool QLinearReduceMean",
         [](Inference& f) { f.set_type(0, f.type(0)); });
OL_INFER("com.microsoft", "DynamicQuantizeLSTM QEmbedLayerNormalization",
         [](Inference& f) { f.set_type(0, DType::Float); });

}  // namespace
}  // namespace onnx_light
