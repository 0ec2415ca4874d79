"""Sixteen float32 values that a kernel treats as one: a metric to a lane.

Operators work lane by lane, and a plain number stands for itself in every lane. A comparison gives a
mask: 1 where it holds and 0 elsewhere, so 0 for NaN. All of this compiles on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Type(types.Type):  # type: ignore[misc]
    pass


_TYPE = _Type("metric lanes")
register_model(_Type)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _VECTOR))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _TYPE:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _define(emit: Callable[..., Any], *names: Any, result: Any = _TYPE) -> Any:
    """Make `emit(builder, *operands)` an operation, under a new name and under these existing ones."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(
            builder, *(_widen(context, builder, *arg) for arg in zip(args, signature.args, strict=True))
        )

    def typed(a: Any, b: Any = None, c: Any = None) -> Any:
        return result if _TYPE in (a, b, c) else None

    def operation(*operands: Lanes) -> Lanes:
        raise TypeError("lanes exist only in kernels")

    for name in (operation, *names):
        type_callable(name)(lambda _: typed)
        for signature in [(_Type, types.VarArg(types.Any)), (types.Number, _Type)]:
            lower_builtin(name, *signature)(build)
    return operation


def _call(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [value])


def _compare(how: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(how, a, b), _VECTOR(1.0), _VECTOR(0.0))


def _choose(how: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(how, a, b), a, b)


def _fold(emit: Callable[..., Any]) -> Callable[..., Any]:
    def fold(builder: Any, value: Any) -> Any:
        for half in (8, 4, 2, 1):
            order = ir.VectorType(cgutils.int32_t, LANES)([lane ^ half for lane in range(LANES)])
            value = emit(builder, value, builder.shuffle_vector(value, value, order))
        return builder.extract_element(value, cgutils.int32_t(0))

    return fold


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv)
_define(ir.IRBuilder.fneg, operator.neg)
_define(lambda builder, a: _call(builder, "fabs", a), abs)
_define(_compare("<"), operator.lt)
_define(_compare("<="), operator.le)
_define(_compare(">"), operator.gt)
_define(_compare(">="), operator.ge)

root = _define(lambda builder, a: _call(builder, "sqrt", a))
known = _define(lambda builder, a: _compare("ord")(builder, a, a))  # a mask of what is not NaN
where = _define(
    lambda builder, mask, a, b: builder.select(builder.fcmp_ordered(">", mask, _VECTOR(0.0)), a, b)
)
least = _define(_choose("<"))  # of two, lane by lane; the second where either is NaN
most = _define(_choose(">"))
total = _define(_fold(ir.IRBuilder.fadd), result=types.float32)  # over all lanes
largest = _define(_fold(_choose(">")), result=types.float32)


def _address(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any) -> Any:
    """The first sixteen items of a contiguous float32 array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0]), align=1, typ=_VECTOR)

    return (_TYPE(array), build) if array.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _widen(context, builder, args[1], lanes)
        builder.store(value, _address(context, builder, array, args[0]), align=1)

    return (types.void(array, lanes), build) if array.dtype == types.float32 else None


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _TYPE(number), lambda context, builder, _, args: _widen(context, builder, args[0], number)


clip = _define(lambda builder, a, b: _choose("<")(builder, b, _choose(">")(builder, builder.fneg(b), a)))
"""`clip(a, b)` holds `a` within `b` of zero. NaN stays NaN."""
