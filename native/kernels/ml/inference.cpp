// The types that predictors give. ONNX's own inference would first copy all their coefficients.
#include "graph/inference.h"

namespace onnx_light {
namespace {

void classifier(Inference& f) {
  const bool has_names = !f.node.get_strings("classlabels_strings").empty();
  f.set_type(0, has_names ? DType::String : DType::Int64);
  f.set_type(1, DType::Float);
}

OL_INFER("ai.onnx.ml", "LinearClassifier SVMClassifier TreeEnsembleClassifier", classifier);
OL_INFER("ai.onnx.ml", "LinearRegressor SVMRegressor TreeEnsembleRegressor",
         [](Inference& f) { f.set_type(0, DType::Float); });
OL_INFER("ai.onnx.ml", "TreeEnsemble", [](Inference& f) { f.set_type(0, f.type(0)); });

}  // namespace
}  // namespace onnx_light
