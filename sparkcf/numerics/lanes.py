"""Vector operations on short rows. numba makes these only from long loops."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL_BYTES = 128  # of a row that is summed in registers


def _add_products(_: Any, matrix: Any, row: Any, left: Any, right: Any) -> Any:
    """matrix[row] += left * right, in compiled code, for two tuples of float32 as long as a row of the matrix."""
    lanes = types.UniTuple(types.float32, len(left))
    if matrix != types.float32[:, ::1] or left != lanes or right != lanes:
        return None

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        kind, array = ir.VectorType(ir.FloatType(), len(lanes)), context.make_array(matrix)
        factors = [kind(ir.Undefined), kind(ir.Undefined)]
        for side, values in enumerate(arguments[2:]):
            for lane, value in enumerate(cgutils.unpack_tuple(builder, values)):
                factors[side] = builder.insert_element(factors[side], value, ir.IntType(32)(lane))
        rows = builder.bitcast(array(context, builder, arguments[0]).data, kind.as_pointer())
        place = builder.gep(rows, [arguments[1]], source_etype=kind)
        total = builder.fadd(builder.load(place, align=4, typ=kind), builder.fmul(*factors))
        builder.store(total, place, align=4)

    return types.void(matrix, types.intp, left, right), build


def _sum_rows(_: Any, sums: Any, panel: Any, rows: Any, weights: Any, start: Any, end: Any) -> Any:
    """sums = weights[start:end] @ panel[rows[start:end]], in compiled code, for rows of `PANEL_BYTES`."""
    if not (sums.dtype == panel.dtype == weights.dtype and {sums.layout, panel.layout, weights.layout} == {"C"}):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[:4], arguments, strict=False)
        out, table, places, factors = (context.make_array(own)(context, builder, value).data for own, value in arrays)
        lanes = 8 * PANEL_BYTES // panel.dtype.bitwidth
        kind, first = ir.VectorType(context.get_value_type(panel.dtype), lanes), ir.VectorType(ir.IntType(32), lanes)
        total = cgutils.alloca_once_value(builder, kind(None))
        with cgutils.for_range(builder, arguments[5], start=arguments[4]) as loop:
            place, factor = (builder.load(builder.gep(array, [loop.index])) for array in (places, factors))
            alone = builder.insert_element(kind(ir.Undefined), factor, ir.IntType(32)(0))
            address = builder.gep(builder.bitcast(table, kind.as_pointer()), [place], source_etype=kind)
            terms = builder.load(address, align=4, typ=kind), builder.shuffle_vector(alone, alone, first(None))
            product = builder.fmul(*terms, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(out, kind.as_pointer()), align=4)

    return types.void(sums, panel, rows, weights, types.intp, types.intp), build


add_products: Any = intrinsic(_add_products)
sum_rows: Any = intrinsic(_sum_rows)
