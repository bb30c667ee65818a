"""A row of LANES floats as one value, which LLVM keeps in vector registers on any machine.

A plain loop over a row keeps its running sums in memory instead. Arrays must be contiguous, with
LANES columns, and nothing checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_ROW = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = builder.mul(arguments[1], ir.IntType(64)(LANES))
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, row: Any) -> Any:
    """array[row]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _ROW(array, types.int64), emit


def _store(_: Any, array: Any, row: Any, x: Any) -> Any:
    """array[row] = x"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.int64, _ROW), emit


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, where each is a row or a number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def spread(x: Any) -> Any:
            first = builder.insert_element(ir.Constant(_VECTOR, None), x, ir.IntType(32)(0))
            zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
            return builder.shuffle_vector(first, first, zeros)

        x, y, z = (x if x.type == _VECTOR else spread(x) for x in arguments)
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    return _ROW(*(x if x == _ROW else types.float64 for x in (a, b, c))), emit


load, store, fma = intrinsic(_load), intrinsic(_store), intrinsic(_fma)
