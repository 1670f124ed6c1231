// The two ways in which attributes spell a forest.
#pragma once

#include "kernels/ml/forest.h"

namespace onnx_light {

// TreeEnsemble: branches and leaves are listed apart, and linked by position.
ForestOutline read_linked_forest(const Setup& setup);

// TreeEnsembleClassifier and TreeEnsembleRegressor: one list of nodes, linked by their numbers
// within each tree. The attributes of the votes start with `vote_prefix`.
ForestOutline read_numbered_forest(const Setup& setup, const std::string& vote_prefix);

// A list of reals, from the attribute `name` or from its twin `name`_as_tensor. It may be absent.
std::vector<double> read_reals(const Setup& setup, const std::string& name);

}  // namespace onnx_light
