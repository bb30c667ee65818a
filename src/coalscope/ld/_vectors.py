"""Several floats or integers as one value, which LLVM keeps in vector registers on any machine.

A plain loop keeps its running sums in memory instead. Arrays must be contiguous, and nothing checks
bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 8  # the sites that the sums over pairs take at once
LANES = 16  # the recombination rates that the equations take at once


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(_Vector)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _Vector) -> Any:
    element = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, kind.width))


def _accessors(width: int, step: int) -> tuple[Any, Any]:
    """load(array, i) and store(array, i, x), for `width` numbers from array.flat[step * i]."""

    def address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        first = builder.gep(data, [builder.mul(arguments[1], ir.IntType(64)(step))])
        vector = context.get_value_type(_Vector(array.dtype, width))
        return builder.bitcast(first, vector.as_pointer())

    def load(_: Any, array: Any, i: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(address(context, builder, array, arguments), align=8)

        return _Vector(array.dtype, width)(array, types.int64), emit

    def store(_: Any, array: Any, i: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[2], address(context, builder, array, arguments), align=8)

        return types.none(array, types.int64, x), emit

    return intrinsic(load), intrinsic(store)


load, store = _accessors(WIDTH, 1)
load_row, store_row = _accessors(LANES, LANES)


def _as_vector(builder: Any, x: Any, width: int) -> Any:
    if isinstance(x.type, ir.VectorType):
        return x
    first = builder.insert_element(ir.VectorType(x.type, width)(None), x, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


@intrinsic  # type: ignore[untyped-decorator]
def spread(_: Any, x: Any) -> Any:
    """The same number in each of WIDTH places."""
    kind = _Vector(types.float64 if isinstance(x, types.Float) else types.int64, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(builder, arguments[0], WIDTH)

    return kind(kind.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, where each is a vector or a number. Three numbers give a row of LANES."""
    kind = next((x for x in (a, b, c) if isinstance(x, _Vector)), _Vector(types.float64, LANES))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y, z = (_as_vector(builder, x, kind.width) for x in arguments)
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return kind(*(x if x == kind else types.float64 for x in (a, b, c))), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_shared(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + the number of bits in a & b"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, a, b = arguments
        kind = ir.FunctionType(total.type, [total.type])
        count = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{WIDTH}i64")
        return builder.add(total, builder.call(count, [builder.and_(a, b)]))

    return total(total, total, total), emit


@intrinsic  # type: ignore[untyped-decorator]
def floats(_: Any, x: Any) -> Any:
    """Counts as floats. AVX2 has no such conversion, so they go into the last bits of 2^52."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        large = context.get_value_type(signature.return_type)([2.0**52] * WIDTH)
        bits = builder.or_(arguments[0], builder.bitcast(large, arguments[0].type))
        return builder.fsub(builder.bitcast(bits, large.type), large)

    return _Vector(types.float64, WIDTH)(x), emit


@intrinsic  # type: ignore[untyped-decorator]
def leading_below(_: Any, x: Any, limit: Any) -> Any:
    """How many places come before the first where x reaches the limit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(x, x), emit
