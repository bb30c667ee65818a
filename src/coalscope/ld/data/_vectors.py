"""Eight floats or integers as one value, which LLVM keeps in vector registers on any machine.

Arrays must be contiguous and are indexed as if flat. Nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 8


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _Vector) -> Any:
    element = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, WIDTH))


_FLOATS, _INTEGERS = _Vector(types.float64), _Vector(types.int64)


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Vector(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, i: Any) -> Any:
    """array[i : i + WIDTH]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=8)

    return _Vector(array.dtype)(array, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, i: Any, x: Any) -> Any:
    """array[i : i + WIDTH] = x"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=8)

    return types.none(array, types.int64, x), emit


@intrinsic  # type: ignore[untyped-decorator]
def spread(_: Any, x: Any) -> Any:
    """The same number in every place."""
    kind = _FLOATS if isinstance(x, types.Float) else _INTEGERS

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(kind), None)
        first = builder.insert_element(empty, arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return kind(kind.dtype), emit


@intrinsic  # type: ignore[untyped-decorator]
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_shared(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + the number of bits in a & b"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, a, b = arguments
        kind = ir.FunctionType(total.type, [total.type])
        count = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{WIDTH}i64")
        return builder.add(total, builder.call(count, [builder.and_(a, b)]))

    return _INTEGERS(*[_INTEGERS] * 3), emit


@intrinsic  # type: ignore[untyped-decorator]
def floats(_: Any, x: Any) -> Any:
    """Counts as floats. AVX2 has no such conversion, so they go into the last bits of 2^52."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        large = context.get_value_type(_FLOATS)([2.0**52] * WIDTH)
        bits = builder.or_(arguments[0], builder.bitcast(large, arguments[0].type))
        return builder.fsub(builder.bitcast(bits, large.type), large)

    return _FLOATS(_INTEGERS), emit


@intrinsic  # type: ignore[untyped-decorator]
def leading_below(_: Any, x: Any, limit: Any) -> Any:
    """How many places come before the first where x reaches the limit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(_FLOATS, _FLOATS), emit
