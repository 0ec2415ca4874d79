"""Numbers that a kernel treats as one value, in SIMD registers: a metric to a lane, or a point to a lane.

LLVM vectorises one loop at a time, and keeps nothing in registers across it; with these a kernel can.
Operators work lane by lane, and a plain number stands for itself in every lane. A comparison gives a
mask: 1 where it holds and 0 elsewhere, so 0 for NaN. All of this compiles on any processor, and none of
it checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

Lanes = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

LANES = 16
"""The float32 items of an ordinary value."""

WIDE = 128 if "+avx512f" in _FEATURES else 64
"""The bytes of a wide value: two registers, so that four sums keep every arithmetic unit busy."""

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _Type(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype == types.float32 else ir.DoubleType(), self.count)


extending.register_model(_Type)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.vector)
)

_ORDINARY = _Type(types.float32, LANES)


def _wide(array: Any) -> _Type:
    return _Type(array.dtype, 8 * WIDE // array.dtype.bitwidth)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Type)), None)


def _widen(context: Any, builder: Any, value: Any, kind: Any, lanes: _Type) -> Any:
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(lanes.vector(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _define(emit: Callable[..., Any], *names: Any, scalar: bool = False) -> Any:
    """Make `emit(builder, *operands)` an operation, under a new name and under these existing ones."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, operands = _lanes_among(*signature.args), zip(args, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, value, kind, lanes) for value, kind in operands))

    def typed(a: Any, b: Any = None, c: Any = None) -> Any:
        lanes = _lanes_among(a, b, c)
        return lanes.dtype if lanes and scalar else lanes

    def operation(*operands: Lanes) -> Lanes:
        raise TypeError("lanes exist only in kernels")

    for name in (operation, *names):
        extending.type_callable(name)(lambda _: typed)
        for signature in [(_Type, types.VarArg(types.Any)), (types.Number, _Type)]:
            extending.lower_builtin(name, *signature)(build)
    return operation


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        signature = ir.FunctionType(vector, [vector] * len(operands))
        typed = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, typed), operands)

    return call


def _compare(how: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(how, a, b), a.type(1.0), a.type(0.0))


def _choose(how: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(how, a, b), a, b)


def _fold(emit: Callable[..., Any]) -> Callable[..., Any]:
    def fold(builder: Any, value: Any) -> Any:
        count = half = value.type.count
        while half := half // 2:
            order = ir.VectorType(cgutils.int32_t, count)([lane ^ half for lane in range(count)])
            value = emit(builder, value, builder.shuffle_vector(value, value, order))
        return builder.extract_element(value, cgutils.int32_t(0))

    return fold


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv)
_define(ir.IRBuilder.fneg, operator.neg)
_define(_llvm("fabs"), abs)
_define(_compare("<"), operator.lt)
_define(_compare("<="), operator.le)
_define(_compare(">"), operator.gt)
_define(_compare(">="), operator.ge)

root = _define(_llvm("sqrt"))
multiply_add = _define(_llvm("fmuladd"))  # a * b + c, in one step where the processor can
known = _define(lambda builder, a: _compare("ord")(builder, a, a))  # a mask of what is not NaN
where = _define(
    lambda builder, mask, a, b: builder.select(builder.fcmp_ordered(">", mask, mask.type(0.0)), a, b)
)
least = _define(_choose("<"))  # of two, lane by lane; the second where either is NaN
most = _define(_choose(">"))
total = _define(_fold(ir.IRBuilder.fadd), scalar=True)  # over all lanes
largest = _define(_fold(_choose(">")), scalar=True)
clip = _define(lambda builder, a, b: _choose("<")(builder, b, _choose(">")(builder, builder.fneg(b), a)))
"""`clip(a, b)` holds `a` within `b` of zero. NaN stays NaN."""


def _address(context: Any, builder: Any, kind: Any, array: Any, vector: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.return_type.vector
    return builder.load(_address(context, builder, signature.args[0], args[0], vector), align=1, typ=vector)


def _fill(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _widen(context, builder, args[0], signature.args[0], signature.return_type)


@intrinsic
def load(_: Any, array: Any) -> Any:
    """The first sixteen items of a contiguous float32 array."""
    return (_ORDINARY(array), _load) if array.dtype == types.float32 else None


@intrinsic
def load_wide(_: Any, array: Any) -> Any:
    """The first `WIDE` bytes of a contiguous float32 or float64 array."""
    return _wide(array)(array), _load


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Hint that the cache line at this address will soon be written."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), word(1), word(3), word(1)])

    return types.void(types.int64), build


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return _ORDINARY(number), _fill


@intrinsic
def fill_wide(_: Any, number: Any, like: Any) -> Any:
    """A number in every lane, with the item type of the array `like`."""
    return _wide(like)(number, like), _fill


@intrinsic
def store(_: Any, array: Any, value: Any) -> Any:
    """The reverse of a load. A plain number fills sixteen items; an int32 array takes the whole parts."""
    lanes = _lanes_among(value, _ORDINARY)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        items = _widen(context, builder, args[1], value, lanes)
        if array.dtype == types.int32:
            items = builder.fptosi(items, ir.VectorType(cgutils.int32_t, lanes.count))
        builder.store(items, _address(context, builder, array, args[0], items.type), align=1)

    return (types.void(array, value), build) if array.dtype in (lanes.dtype, types.int32) else None
