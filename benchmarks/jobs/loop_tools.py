"""What the specialists' loops need for numba to vectorise them as an optimising C compiler would.

Their large arrays come from NumPy, which asks for huge pages. An impossible move is NEVER, since fast math
assumes finite numbers. No loop guards against underflow or bad input.
"""

import math

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

NEVER = -1e30
FAST = ("fast",)
TAYLOR = tuple(1 / math.factorial(n) for n in range(11, -1, -1))

compiled = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")


def log(p):
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(p), NEVER)


@intrinsic(prefer_literal=True)
def local(_, size):
    """C's `double x[size]`, which can live in registers."""

    def build(context, builder, signature, arguments):
        return cgutils.alloca_once(builder, context.get_value_type(types.float64), size.literal_value)

    return types.CPointer(types.float64)(size), build


def emit_larger(builder, a, b):
    name = f"llvm.maxnum.v{a.type.count}f64" if isinstance(a.type, ir.VectorType) else "llvm.maxnum.f64"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type] * 2), name)
    return builder.call(function, (a, b), fastmath=FAST)


@intrinsic
def larger(_, a, b):
    """C's `fmax`. Unlike Python's `max`, it vectorises when a loop accumulates it."""

    def build(context, builder, signature, arguments):
        return emit_larger(builder, *arguments)

    return types.float64(types.float64, types.float64), build


@inlined
def exp(x):
    """An exponential that vectorises, good to about 1e-14."""
    x = larger(x, -700.0)
    n = np.floor(x * (1 / math.log(2)) + 0.5)
    r, series = x - n * math.log(2), 0.0
    for term in TAYLOR:
        series = series * r + term
    return series * np.int64((np.int64(n) + 1023) << 52).view(np.float64)


def product(k, best=False):
    """`multiply(vector, matrix, out)` for k states, in max-plus if `best`. Each is in C order, or local.

    It takes a row of the matrix at a time. Left to itself, numba vectorises down the columns when k is small.
    """
    width = min(k, 8)
    piece, lanes = ir.VectorType(ir.DoubleType(), width), ir.VectorType(ir.IntType(32), width)
    offsets = [*range(0, k - width, width), k - width]  # the last piece of a row may overlap the one before

    def build(context, builder, signature, arguments):
        def at(pointer, offset):
            return builder.bitcast(builder.gep(pointer, [cgutils.intp_t(offset)]), piece.as_pointer())

        vector, matrix, out = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        totals = {
            n: cgutils.alloca_once_value(builder, piece([NEVER if best else 0.0] * width)) for n in offsets
        }
        with cgutils.for_range(builder, cgutils.intp_t(k)) as loop:
            weight = builder.load(builder.gep(vector, [loop.index]))
            weight = builder.insert_element(piece(None), weight, cgutils.int32_t(0))
            weight = builder.shuffle_vector(weight, weight, lanes(None))
            row = builder.gep(matrix, [builder.mul(loop.index, cgutils.intp_t(k))])
            for offset, total in totals.items():
                moves, so_far = builder.load(at(row, offset), align=8), builder.load(total)
                if best:
                    so_far = emit_larger(builder, so_far, builder.fadd(weight, moves))
                else:
                    so_far = builder.fadd(so_far, builder.fmul(weight, moves, flags=FAST), flags=FAST)
                builder.store(so_far, total)
        for offset, total in totals.items():
            builder.store(builder.load(total), at(out, offset), align=8)

    @intrinsic
    def multiply(_, vector, matrix, out):
        return types.void(vector, matrix, out), build

    return multiply


@compiled
def aligned(matrix):
    """A copy in C order that begins a cache line."""
    room = np.empty(matrix.size + 8)
    skip = -np.int64(room.ctypes.data // 8) % 8
    copy = room[skip : skip + matrix.size].reshape(matrix.shape)
    for i, j in np.ndindex(matrix.shape):
        copy[i, j] = matrix[i, j]
    return copy
