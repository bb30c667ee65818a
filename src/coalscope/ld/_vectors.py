"""Several floats or integers as one value, which LLVM keeps in vector registers on any machine.

A plain loop keeps its running sums in memory instead. Arrays must be contiguous, and nothing checks
bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 8  # the floats that the sums over pairs take at once
PAIRED, STRIP = 32, 128  # the short integers that `add_products` takes, and a longer run
TOTAL = PAIRED // 2  # the integers in which it adds them up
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
load_paired, store_paired = _accessors(PAIRED, 1)
load_strip, store_strip = _accessors(STRIP, 1)
_, store_total = _accessors(TOTAL, TOTAL)
load_totals, _ = _accessors(WIDTH * TOTAL, TOTAL)
load_row, store_row = _accessors(LANES, LANES)


def _as_vector(builder: Any, x: Any, width: int) -> Any:
    if isinstance(x.type, ir.VectorType):
        return x
    first = builder.insert_element(ir.VectorType(x.type, width)(None), x, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _spreading(dtype: Any, width: int) -> Any:
    """spread(x), which has the same number in each of `width` places."""

    def spread(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _as_vector(builder, arguments[0], width)

        return _Vector(dtype, width)(dtype), emit

    return intrinsic(spread)


spread, spread_ints = _spreading(types.float64, WIDTH), _spreading(types.int32, TOTAL)
spread_bytes, spread_shorts = _spreading(types.int8, STRIP), _spreading(types.int16, STRIP)


def _operation(instruction: str) -> Any:
    """One of LLVM's instructions, on two vectors of the same type. Integers wrap around."""

    def operation(_: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return a(a, a), emit

    return intrinsic(operation)


add, subtract, multiply, both = map(_operation, ("add", "sub", "mul", "and_"))


def _conversion(instruction: str, dtype: Any) -> Any:
    def convert(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(arguments[0], kind)

        return _Vector(dtype, x.width)(x), emit

    return intrinsic(convert)


shorts, floats = _conversion("sext", types.int16), _conversion("sitofp", types.float64)


@intrinsic  # type: ignore[untyped-decorator]
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, where each is a vector or a number. Three numbers give a row of LANES."""
    kind = next((x for x in (a, b, c) if isinstance(x, _Vector)), _Vector(types.float64, LANES))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y, z = (_as_vector(builder, x, kind.width) for x in arguments)
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return kind(*(x if x == kind else types.float64 for x in (a, b, c))), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_products(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a * b, where each integer of the total takes two products of short ones."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, *factors = arguments
        wide = ir.VectorType(total.type.element, PAIRED)
        products = builder.mul(*(builder.sext(x, wide) for x in factors))
        return builder.add(total, builder.add(*_evens_and_odds(builder, products)))

    return total(total, a, a), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_neighbours(_: Any, x: Any) -> Any:
    """A vector half as long, of the sums of each two places."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        add = builder.fadd if x.dtype == types.float64 else builder.add
        return add(*_evens_and_odds(builder, arguments[0]))

    return _Vector(x.dtype, x.width // 2)(x), emit


def _evens_and_odds(builder: Any, x: Any) -> list[Any]:
    places = ir.VectorType(ir.IntType(32), x.type.count // 2)
    return [builder.shuffle_vector(x, x, places([*range(i, x.type.count, 2)])) for i in (0, 1)]


@intrinsic  # type: ignore[untyped-decorator]
def leading_below(_: Any, x: Any, limit: Any) -> Any:
    """How many places come before the first where x reaches the limit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(x, x), emit
