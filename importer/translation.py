"""Walks an ONNX graph and gives the float network, or every reason why it cannot."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ..core.errors import BadInput
from ..core.graph import INPUT
from ..core.layers import Dense, Shape
from ..core.network import FloatNetwork
from .files import SourceModel
from .layout import Floats, Layout, Rearranged, Unsupported, View
from .operators import Operators, Parts
from .spatial import FoundLayout

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_MOVES = (*_RESHAPES, "Transpose", "Slice", "Gather", "Split")
_PASSES = ("Identity", "Dropout", "Cast", "CastLike")
_ENDINGS = ("Softmax", "LogSoftmax", "Sigmoid", "Log", "ArgMax")
_MOST_LISTED = 30


class Translated(NamedTuple):
    network: FloatNetwork
    endings: tuple[str, ...]
    """The operators dropped from the end, none of which changes the class."""


def find_layout(source: SourceModel) -> Layout:
    """By the first layer that slides over the input; if none does, by the input's shape."""
    sides = [side for side in source.sides if side > 1]
    match sides:
        case [channels, height, width] if channels <= 4 < width:
            guess = Layout.channels_first(Shape(height, width, channels))
        case [height, width, *channels] if len(channels) < 2:
            guess = Layout.channels_last(Shape(height, width, math.prod(channels)))
        case _:
            guess = Layout.channels_last(Shape(1, 1, math.prod(sides)))
    try:
        _Walk(source, guess, False).result(np.ones(1), np.zeros(1))
    except FoundLayout as found:
        return found.layout._replace(order=found.layout.order[guess.order])
    return guess


def translate(source: SourceModel, layout: Layout, scale: Floats, offset: Floats) -> Translated:
    """The model's input is each channel's uint8 value times `scale`, plus `offset`."""
    return _Walk(source, layout, True).result(scale, offset)


class _Walk:
    def __init__(self, source: SourceModel, layout: Layout, layout_is_known: bool) -> None:
        self.source, self.layout = source, layout
        self.operators = Operators(layout.shape, source.batch, layout_is_known)
        self.table, self.problems = self.operators.table(), list[str]()
        self.values: dict[str, Any] = {"": None}
        self.opsets = {entry.domain: entry.version for entry in source.upgraded.opset_import}

    def result(self, scale: Floats, offset: Floats) -> Translated:
        graph, (shape, order) = self.source.upgraded.graph, self.layout
        index = (order + shape.size * np.arange(self.source.batch)[:, None]).reshape(self.source.input_shape)
        self.values[self.source.input_name] = View(
            INPUT, shape, index, np.resize(scale, shape.size), np.resize(offset, shape.size)
        )
        output, endings = _before_endings(graph.node, self.source.output_name)
        nodes = _needed(graph.node, output)
        self.readers = Counter(name for node in nodes if node.op_type != "Shape" for name in node.input)
        self._run(graph.initializer, nodes)
        scores = self.values.get(output)
        if not self.problems and not (
            isinstance(scores, View) and sum(side > 1 for side in scores.index.shape[self.source.batch > 1 :]) <= 1
        ):
            self.problems.append(f"{output}: it is not one row of class scores for each input")
        if self.problems:
            listed = "".join(f"\n  {problem}" for problem in self.problems[:_MOST_LISTED])
            more = f"\n  and {len(self.problems) - _MOST_LISTED} more" * (len(self.problems) > _MOST_LISTED)
            raise BadInput(
                f"{self.source.name} has nodes that cannot be built; replace them and export again:{listed}{more}"
            )
        assert scores
        return Translated(self.operators.drafts.network(self._as_scores(scores)), endings)

    def _as_scores(self, scores: View) -> str:
        drafts, count = self.operators.drafts, scores.index.size // self.source.batch
        if count == 1 and drafts.is_non_negative(scores.source) and (scores.offset >= 0).all():
            raise BadInput(f"{self.source.name} gives one score that is never negative; end it in a logit or a Sigmoid")
        if scores.shape == (1, 1, count) and (scores.index.ravel()[:count] == np.arange(count)).all():
            scores = self.operators.settled(scores)
        else:
            scores = self._through(scores, np.eye(count))
        if scores.source == INPUT or not isinstance(drafts.drafts[scores.source].layer, Dense):
            scores = self._through(scores, np.eye(count))
        layer, weights, bias, _ = drafts.drafts[scores.source]
        if count > 1:
            return scores.source
        # One score decides between two classes by its sign.
        return drafts.add(
            replace(layer, units=2), np.concatenate([-weights, weights]) / 2, np.concatenate([-bias, bias]) / 2
        )

    def _through(self, view: View, matrix: Floats) -> View:
        return self.operators.gemm(replace(view, index=view.index.reshape(self.source.batch, -1)), matrix)

    def _run(self, initializers: Iterable[onnx.TensorProto], nodes: Iterable[onnx.NodeProto]) -> None:
        for tensor in initializers:
            values = self.values[tensor.name] = numpy_helper.to_array(tensor)
            if values.dtype.kind == "f" and np.isnan(values).any():
                self.problems.append(f"{tensor.name}: it holds values that are not numbers")
        for node in nodes:
            try:
                if all(name in self.values for name in node.input):
                    self.values |= dict(zip(node.output, self._outputs(node), strict=False))
                    self._note_forks(node)
                    continue
                if node.op_type not in (*self.table, *_MOVES, *_PASSES) and node.output[0] in self.source.activations:
                    raise Unsupported("the operator is not supported")
            except (Unsupported, ValueError, TypeError, IndexError) as cause:
                # After the first problem the order of a tensor's axes is only a guess.
                if not (self.problems and isinstance(cause, Rearranged)):
                    self.problems.append(f"{node.name or node.output[0]} ({node.op_type}): {cause}")
            self._stand_in(node)

    def _outputs(self, node: onnx.NodeProto) -> list[Any]:
        inputs = [self.values[name] for name in node.input]
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "If" and not isinstance(inputs[0], View):
            branch = attributes["then_branch" if inputs[0].all() else "else_branch"]
            self._run(branch.initializer, branch.node)
            return [self.values.get(output.name) for output in branch.output]
        if any(isinstance(value, Parts) for value in inputs):
            if node.op_type not in ("Gemm", "MatMul", *_PASSES):
                raise Unsupported("only a dense layer can follow a Concat of maps of different sizes")
            return [inputs[0] if node.op_type in _PASSES else self.operators.gemm_of_parts(*inputs, **attributes)]
        views = [value for value in inputs if isinstance(value, View)]
        if node.domain not in ("", "ai.onnx") or node.op_type in ("Loop", "Scan"):
            raise Unsupported("the operator is not supported")
        if not views or node.op_type in ("Shape", "Size"):
            return self._evaluate(node, [value.index if isinstance(value, View) else value for value in inputs])
        if node.op_type in _PASSES:
            if "FLOAT" not in onnx.TensorProto.DataType.Name(attributes.get("to", 1)).replace("DOUBLE", "FLOAT"):
                raise Unsupported("it rounds activations to integers")
            return inputs[:1]
        if node.op_type in _MOVES and views == inputs[:1]:
            return [replace(views[0], index=index) for index in self._evaluate(node, [views[0].index, *inputs[1:]])]
        if node.op_type not in self.table:
            quantised = (
                "Quantize" in node.op_type
                or "QLinear" in node.op_type
                or "Integer" in node.op_type
                or "Dequantize" in node.op_type
            )
            raise Unsupported(
                "give the float model, not a quantised one" if quantised else "the operator is not supported"
            )
        texts = {name: value.decode() for name, value in attributes.items() if isinstance(value, bytes)}
        return [self.table[node.op_type](*inputs, **attributes | texts)]

    def _evaluate(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        """ONNX's own reference folds constants and shape arithmetic, and moves our indices."""
        feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        untyped = [onnx.ValueInfoProto(name=name) for name in (*feeds, *node.output)]
        graph = helper.make_graph([node], "node", untyped[: len(feeds)], untyped[len(feeds) :])
        try:
            return list(ReferenceEvaluator(graph, opsets=self.opsets).run(None, feeds))
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise Unsupported(f"it cannot be evaluated ({str(error)[:100]})") from error

    def _note_forks(self, node: onnx.NodeProto) -> None:
        for name in node.output:
            view = self.values.get(name)
            if isinstance(view, View) and self.readers[name] > 1 and view.source != INPUT:
                self.values[name] = view = self.operators.settled(view)
                self.operators.drafts.shared.add(view.source)

    def _stand_in(self, node: onnx.NodeProto) -> None:
        """A made-up map of the right size lets the later nodes be examined too."""
        for name in node.output:
            sides = self.source.activations.get(name)
            if sides and len(sides) in (2, 3, 4) and sides[0] == self.source.batch:
                _, channels, *others = sides
                *_, height, width = 1, 1, *others
                shape = Shape(height, width, channels)
                self.operators.drafts.shapes[name] = shape
                self.operators.drafts.shared.add(name)
                index = np.moveaxis(np.arange(np.prod(sides)).reshape(sides[0], *others, channels), -1, 1)
                self.values[name] = View.of(name, shape, index)


def _before_endings(nodes: Iterable[onnx.NodeProto], output: str) -> tuple[str, tuple[str, ...]]:
    """The scores, and the operators after them that change no class. Exporters wrap those in reshapes."""
    producers, endings, name = {name: node for node in nodes for name in node.output}, list[str](), output
    while (node := producers.pop(name, None)) and node.op_type in (*_ENDINGS, *_PASSES, *_RESHAPES):
        name = node.input[0]
        if node.op_type in _ENDINGS:
            output, endings = name, [node.op_type, *endings]
    return output, tuple(endings)


def _needed(nodes: Iterable[onnx.NodeProto], output: str) -> list[onnx.NodeProto]:
    """In the file's order, as far as that is one in which they can run."""
    listed = list(nodes)
    producers = {name: index for index, node in enumerate(listed) for name in node.output if name}
    needs, waiting = dict[int, set[int]](), [producers[output]] if output in producers else []
    while waiting:
        if (index := waiting.pop()) not in needs:
            inner = [each for attribute in listed[index].attribute for each in attribute.g.node]
            needs[index] = {
                producers[name] for each in (listed[index], *inner) for name in each.input if name in producers
            }
            waiting += needs[index]
    in_order = all(earlier < index for index, all_earlier in needs.items() for earlier in all_earlier)
    try:
        return [listed[index] for index in (sorted(needs) if in_order else TopologicalSorter(needs).static_order())]
    except CycleError as error:
        raise BadInput("the model's nodes form a loop; export it again") from error
