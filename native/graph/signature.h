// Telling nodes that do the same from those that do not.
#pragma once

#include "graph/model.h"

namespace onnx_light {

enum class Sameness {
  Results,  // They read the same values.
  SetUp,    // They read the same constants, and their other values have the same types.
};

// Equal for nodes that are the same in that way. Empty for a node that is like no other: one that
// is random, holds subgraphs or has long attributes.
std::string signature_of(const Model& model, const Node& node, Sameness sameness);

}  // namespace onnx_light
