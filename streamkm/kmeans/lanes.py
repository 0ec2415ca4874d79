"""SIMD values for kernels.

LLVM vectorises one loop at a time, and keeps no block of sums in registers across it. These few operations
let a kernel say so itself. They compile on any processor, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

BYTES = 128 if "+avx512f" in _FEATURES else 64
"""The size of a value: two registers, so that four sums keep every arithmetic unit busy."""


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * BYTES // dtype.bitwidth
        super().__init__(f"{self.count} x {dtype}")


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        item = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1])
    item = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(item, vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Adjacent items of a contiguous array, from a tuple of indices on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args, vector), align=1, typ=vector)

    return _Lanes(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`; the array may also hold integers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        value = args[2] if array.dtype == lanes.dtype else builder.fptosi(args[2], vector)
        builder.store(value, _address(context, builder, signature, args, vector), align=1)

    return types.void(array, index, lanes), build


@intrinsic
def splat(_: Any, number: Any, like: Any) -> Any:
    """One number in every lane, with the item type of the array `like`."""
    lanes = _Lanes(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blank = context.get_value_type(lanes)(None)
        first = builder.insert_element(blank, args[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, lanes.count)(None))

    return lanes(like.dtype, like), build


@intrinsic
def add_squared_gap(_: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + (a - b) ** 2`"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[1], args[2])
        return builder.fadd(args[0], builder.fmul(gap, gap, flags=["contract"]), flags=["contract"])

    return total(total, a, b), build


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a < b, then, otherwise)`"""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return then(a, b, then, otherwise), build
