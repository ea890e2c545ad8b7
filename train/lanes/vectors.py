"""A Numba type for sixteen floats that LLVM keeps in registers, on any processor.

Numba's own vectoriser works along a loop, so it cannot hold several running sums across one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ..operations import LANES

_REGISTER = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("lanes")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _REGISTER))


def _instruction(describe: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel calls it without the first argument, which is Numba's."""
    return intrinsic(describe)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, places = signature.args[0], zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    indices = [context.cast(builder, index, own, types.intp) for index, own in places]
    indices += [context.get_constant(types.intp, 0)] * (kind.ndim - len(indices))
    return cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, values[0]), indices
    )


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_REGISTER(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_instruction
def load(typing: Any, array: Any, place: Any) -> Any:
    """`array[place]`, where that is a row of lanes; a single number fills them all. No bounds are checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        if len(place) == array.ndim:
            return _repeated(builder, builder.load(address))
        return builder.load(builder.bitcast(address, _REGISTER.as_pointer()), align=4)

    return _VECTOR(array, place), generate


@_instruction
def store(typing: Any, array: Any, place: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _REGISTER.as_pointer()), align=4)

    return types.void(array, place, vector), generate


@_instruction
def filled(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, context.cast(builder, values[0], number, types.float32))

    return _VECTOR(number), generate


@_instruction
def total(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _REGISTER])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(-0.0), values[0]], fastmath=("reassoc",))

    return types.float32(vector), generate


def _chooser(comparison: str) -> Callable[..., Any]:
    """For each lane, `chosen` where the comparison holds and `otherwise` elsewhere."""

    def choose(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *values[:2]), *values[2:])

        return _VECTOR(left, right, chosen, otherwise), generate

    return _instruction(choose)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda typing: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(operation, _Vector, _Vector)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=("contract",))
    )


if_greater, if_equal = _chooser(">"), _chooser("==")
_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
