// A kernel that one plan has in addition to the registered ones, such as a plug-in's.
#pragma once

#include <memory>

#include "core/context.h"
#include "core/registry.h"

namespace onnx_light {

class Implementation {
 public:
  virtual ~Implementation() = default;

  // Its identity, opsets, types and tuning parameters. `function` and `factory` are not used.
  virtual const KernelDef& definition() const = 0;
  // Asked once for each node that the definition covers, before any pass sees the node. No pass
  // folds, fuses or merges a node that is claimed. A type may be unknown.
  virtual bool claims(const Node& node, const std::vector<StaticType>& inputs) const = 0;
  virtual std::unique_ptr<Kernel> create(Setup& setup) const = 0;
};

// The first that claims a node gets it.
using Implementations = std::vector<std::shared_ptr<const Implementation>>;

}  // namespace onnx_light
