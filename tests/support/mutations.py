"""Turning a valid node into odd ones, valid or not, knowing nothing of its operator."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

# None that a large machine could allocate.
EXTREME_INTEGERS = [2**62, 2**63 - 1, -(2**31), -(2**62), -(2**63)]
SMALL_INTEGERS = [-5, -4, -3, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 7]
OTHER_TYPES = ["float16", "float", "double", "int8", "uint8", "int16", "int32", "int64", "uint64"]


@dataclass(frozen=True)
class Mutant:
    node: onnx.NodeProto
    opset: int
    inputs: dict
    constants: frozenset = frozenset()
    # The oracles are not asked: they would crash, or try to fill the memory.
    extreme: bool = False

    @property
    def schema(self):
        return onnx.defs.get_schema(self.node.op_type, self.opset, self.node.domain)

    @property
    def feeds(self):
        return {name: x for name, x in self.inputs.items() if name not in self.constants}

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output if name]
        weights = [numpy_helper.from_array(self.inputs[name], name) for name in self.constants]
        graph = helper.make_graph([self.node], "mutant", inputs, outputs, weights)
        opsets = [helper.make_opsetid(self.node.domain, self.opset)]
        return helper.make_model(graph, opset_imports=opsets)

    def with_inputs(self, changed):
        return replace(self, inputs={**self.inputs, **changed})

    def with_attribute(self, name, attribute):
        """None removes it."""
        node = onnx.NodeProto.FromString(self.node.SerializeToString())
        del node.attribute[:]
        node.attribute.extend(each for each in self.node.attribute if each.name != name)
        node.attribute.extend([attribute] if attribute else [])
        return replace(self, node=node)

    def __str__(self):
        attributes = {each.name: helper.get_attribute_value(each) for each in self.node.attribute}
        inputs = [_describe(self.inputs[name]) if name else "-" for name in self.node.input]
        return f"{self.node.op_type}-{self.opset} {str(attributes)[:200]} {' '.join(inputs)}"


def original(case):
    """The case as a Mutant, or None unless it is one node over small tensors."""
    graph = case.model.graph
    inputs = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    inputs.update(case.data_sets[0].inputs)
    tensors = all(isinstance(x, np.ndarray | np.generic) and x.size < 5000 for x in inputs.values())
    if len(graph.node) != 1 or not tensors or case.model.functions:
        return None
    node = graph.node[0]
    opset = next(each.version for each in case.model.opset_import if each.domain == node.domain)
    return Mutant(node, opset, {name: np.asarray(x) for name, x in inputs.items()})


def mutate(originals, rng):
    """`originals` are of one operator."""
    mutant = _pick(rng, originals)
    while rng.random() < 0.5:
        mutant = _crossed(mutant, _pick(rng, originals), rng)
    for _ in range(rng.integers(1, 4)):
        mutations = INPUT_MUTATIONS + NODE_MUTATIONS if mutant.inputs else NODE_MUTATIONS
        mutant = _pick(rng, mutations)(mutant, rng) or mutant
    return mutant


def _crossed(mutant, other, rng):
    """With one attribute of the other: modes that no case combines."""
    known = [each for each in other.node.attribute if each.name in mutant.schema.attributes]
    if not known:
        return mutant
    taken = _pick(rng, known)
    return mutant.with_attribute(taken.name, taken)


def _describe(x):
    return f"{x.dtype}{list(x.shape)}" + (f"={x.ravel().tolist()}" if 0 < x.size <= 6 else "")


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _refilled(x, shape, rng):
    """Drawn from its own elements, so that indices and scales stay plausible."""
    elements = x.ravel() if x.size else ["a" if x.dtype == object else 1]
    return np.asarray(rng.choice(elements, shape)).astype(x.dtype)


def _integer(rng):
    extreme = bool(rng.random() < 0.3)
    return _pick(rng, EXTREME_INTEGERS if extreme else SMALL_INTEGERS), extreme


def other_type(mutant, rng):
    old = _pick(rng, list(mutant.inputs.values())).dtype
    new = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, _pick(rng, OTHER_TYPES).upper()))
    if old.kind not in "fiu":
        return None
    with np.errstate(all="ignore"):
        same = {name: x for name, x in mutant.inputs.items() if x.dtype == old}
        return mutant.with_inputs({name: x.astype(new) for name, x in same.items()})


def other_size(mutant, rng):
    """One size becomes another in every input that has it, which often keeps the node valid."""
    sizes = [size for x in mutant.inputs.values() for size in x.shape]
    if not sizes:
        return None
    old, new = _pick(rng, sizes), _pick(rng, [0, 0, 1, 1, 2, 7, 17, 33])
    changed = {}
    for name, x in mutant.inputs.items():
        shape = [new if size == old else size for size in x.shape]
        if old in x.shape and np.prod(shape) < 20_000:
            changed[name] = _refilled(x, shape, rng)
    return mutant.with_inputs(changed)


def other_shape(mutant, rng):
    name, x = _pick(rng, list(mutant.inputs.items()))
    shapes = [(), (1, *x.shape), x.shape[1:]]
    for axis, size in enumerate(x.shape):
        shapes += [(*x.shape[:axis], new, *x.shape[axis + 1 :]) for new in (0, 1, size + 1, 19)]
    return mutant.with_inputs({name: _refilled(x, _pick(rng, shapes), rng)})


def other_elements(mutant, rng):
    name, x = _pick(rng, list(mutant.inputs.items()))
    if not x.size or x.dtype.kind not in "fiu":
        return None
    if x.dtype.kind == "f":
        value = _pick(rng, [np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 0.5, 2.5, 100.0, -100.0])
        extreme = False
    else:
        value, extreme = _integer(rng)
    x = x.copy()
    x.flat[rng.integers(x.size, size=_pick(rng, [1, 1, x.size]))] = np.array(value).astype(x.dtype)
    return replace(mutant.with_inputs({name: x}), extreme=mutant.extreme or extreme)


def as_initializers(mutant, rng):
    return replace(mutant, constants=frozenset(n for n in mutant.inputs if rng.random() < 0.6))


def without_an_input(mutant, rng):
    node = onnx.NodeProto.FromString(mutant.node.SerializeToString())
    node.input[rng.integers(len(node.input))] = ""
    return replace(mutant, node=node)


def other_opset(mutant, rng):
    opset = int(rng.integers(7, mutant.opset + 1)) if mutant.opset >= 7 else 0
    return replace(mutant, opset=opset) if onnx.defs.has(mutant.node.op_type, opset) else None


def other_attribute(mutant, rng):
    if not (declared := sorted(mutant.schema.attributes.items())):
        return None
    name, kind = _pick(rng, [(name, each.type) for name, each in declared])
    value, extreme = _integer(rng)
    if kind == AttributeProto.INT:
        value = _pick(rng, [0, 1, value, value])
    elif kind == AttributeProto.FLOAT:
        value /= 2
    elif kind == AttributeProto.INTS:
        old = next((each.ints for each in mutant.node.attribute if each.name == name), None)
        values = np.array(old or [1] * _pick(rng, [1, 2, 2, 4]))
        values[rng.integers(values.size, size=_pick(rng, [1, values.size]))] = value
        value = values.tolist()
    else:
        return mutant.with_attribute(name, None)
    changed = mutant.with_attribute(name, helper.make_attribute(name, value))
    return replace(changed, extreme=mutant.extreme or extreme)


INPUT_MUTATIONS = [
    *(other_type, as_initializers, without_an_input),
    *(other_size, other_shape, other_elements) * 2,
]
NODE_MUTATIONS = [other_opset, other_attribute, other_attribute, other_attribute]
