"""Portable LLVM IR for the operations of `simd`."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from crfkit.runtime import simd
from crfkit.runtime.lowering import I16, I32, I64, Call, lowers

# Lets a * b + c fuse. No flag assumes finite values, since -inf marks what is forbidden.
_FUSE = ("contract",)


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")

    @property
    def pieces(self) -> list[int]:
        """Powers of two that add up to the lanes: LLVM breaks any other width into scalars."""
        return [1 << bit for bit in reversed(range(self.count.bit_length())) if self.count >> bit & 1]


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.LiteralStructType([ir.VectorType(element, n) for n in vector.pieces]))


@dataclass(frozen=True)
class _Piece:
    """The lanes start:start + count of a call's vectors."""

    call: Call
    number: int
    start: int
    count: int
    dtype: Any

    def __getitem__(self, position: int) -> Any:
        """An argument, a scalar being repeated."""
        call, builder = self.call, self.call.builder
        if isinstance(call.types[position], VectorType):
            return builder.extract_value(call.values[position], self.number)
        scalar = call.cast(position, self.dtype)
        single = builder.insert_element(self.of(scalar.type)(None), scalar, I32(0))
        return builder.shuffle_vector(single, single, self.of(I32)(None))

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self.count)

    def pointer(self, element: Any) -> Any:
        """Into the array that is the call's first argument."""
        address = self.call.builder.gep(self.call.pointer(0), [I64(self.start)])
        return self.call.builder.bitcast(address, self.of(element).as_pointer())


def _pieces(call: Call, vector: VectorType) -> list[_Piece]:
    sizes = vector.pieces
    return [_Piece(call, number, sum(sizes[:number]), size, vector.dtype) for number, size in enumerate(sizes)]


def _lanewise(function: Any, result_type: Any, first: Any = types.Any) -> Callable[[Callable[[_Piece], Any]], None]:
    def decorate(build: Callable[[_Piece], Any]) -> None:
        @lowers(function, result_type, first)
        def _(call: Call) -> Any:
            if not isinstance(call.result, VectorType):
                return call.builder.extract_element(build(_Piece(call, 0, 0, 1, call.result)), I32(0))
            result = call.context.get_value_type(call.result)(None)
            for piece in _pieces(call, call.result):
                result = call.builder.insert_value(result, build(piece), piece.number)
            return result

    return decorate


def _vector_like(array: Any, _: Any, lanes: Any) -> VectorType:
    return VectorType(types.float32 if array.dtype == types.uint16 else array.dtype, simd.width(lanes))


def _same_vector(left: Any, *rest: Any) -> VectorType | None:
    fits = isinstance(left, VectorType) and all(x == left or isinstance(x, types.Number) for x in rest)
    return left if fits else None


def _vector_or_scalar(*arguments: Any) -> Any:
    return types.float64 if all(isinstance(x, types.Number) for x in arguments) else _same_vector(*arguments)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(call: Call, combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Combine the two halves of a vector until one lane is left. A piece joins in at its own width."""
    pieces = {piece.count: piece[0] for piece in _pieces(call, call.types[0])}
    value = pieces[count := max(pieces)]
    while count > 1:
        count //= 2
        masks = (ir.VectorType(I32, count)(list(range(at, at + count))) for at in (0, count))
        value = combine(call.builder, *(call.builder.shuffle_vector(value, value, mask) for mask in masks))
        value = combine(call.builder, value, pieces[count]) if count in pieces else value
    return call.builder.extract_element(value, I32(0))


def _arithmetic(instruction: str, piece: _Piece) -> Any:
    return getattr(piece.call.builder, instruction)(piece[0], piece[1], flags=_FUSE)


for _operator, _name in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _lanewise(_operator, _same_vector, VectorType)(functools.partial(_arithmetic, _name))

_lanewise(simd.splat, _vector_like)(lambda piece: piece[1])
_lanewise(simd.maximum, _vector_or_scalar)(lambda piece: _larger(piece.call.builder, piece[0], piece[1]))
lowers(simd.width, types.int64)(lambda call: I64(simd.width(call.types[0])))
lowers(simd.total, lambda vector: vector.dtype)(lambda call: _fold(call, ir.IRBuilder.fadd))
lowers(simd.largest, lambda vector: vector.dtype)(lambda call: _fold(call, _larger))


@_lanewise(simd.load, _vector_like)
def _load(piece: _Piece) -> Any:
    builder, element = piece.call.builder, piece.call.context.get_value_type(piece.dtype)
    if piece.call.types[0].dtype != types.uint16:
        return builder.load(piece.pointer(element), align=4)
    words = builder.zext(builder.load(piece.pointer(I16), align=2), piece.of(I32))
    return builder.bitcast(builder.shl(words, words.type([16] * piece.count)), piece.of(element))


@lowers(simd.store, types.none)
def _store(call: Call) -> None:
    builder = call.builder
    assert call.types[2].dtype == _vector_like(call.types[0], None, ()).dtype
    for piece in _pieces(call, call.types[2]):
        value, words = piece[2], piece.of(I32)
        if call.types[0].dtype == types.uint16:
            rounded = builder.add(builder.bitcast(value, words), words([0x8000] * piece.count))
            value = builder.trunc(builder.lshr(rounded, words([16] * piece.count)), piece.of(I16))
        builder.store(value, piece.pointer(value.type.element), align=2)


@_lanewise(simd.where_positive, _same_vector)
def _where_positive(piece: _Piece) -> Any:
    builder, test = piece.call.builder, piece[0]
    return builder.select(builder.fcmp_ordered(">", test, test.type(None)), piece[1], piece[2])


@lowers(simd.find, types.int64)
def _find(call: Call) -> Any:
    builder, bits = call.builder, I64(0)
    for piece in _pieces(call, call.types[0]):
        equal = builder.bitcast(builder.fcmp_ordered("==", piece[0], piece[1]), ir.IntType(piece.count))
        bits = builder.or_(bits, builder.shl(builder.zext(equal, I64), I64(piece.start)))
    return builder.cttz(bits, ir.IntType(1)(0))


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSE), addend, flags=_FUSE)


def _polynomial(builder: Any, x: Any, coefficients: list[Any]) -> Any:
    """By Estrin's scheme, whose chain of dependent operations is short."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [
        _multiply_add(builder, high, x, low) for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return _polynomial(builder, builder.fmul(x, x), pairs + coefficients[2 * len(pairs) :])


@_lanewise(simd.exp, _vector_or_scalar)
def _exp(piece: _Piece) -> Any:
    """exp(x) = 2**n * exp(r), where n = round(x / ln 2) and exp(r) is a Taylor series exact to an ulp."""
    builder, x, count, bits = piece.call.builder, piece[0], piece.count, piece.dtype.bitwidth
    mantissa, degree, lowest = (23, 6, -80.0) if bits == 32 else (52, 12, -700.0)
    integers = ir.VectorType(ir.IntType(bits), count)

    def constant(value: float) -> Any:
        return x.type([value] * count)

    multiply_add = functools.partial(_multiply_add, builder)
    in_range = builder.fcmp_ordered(">", x, constant(lowest))
    x = builder.select(in_range, x, constant(0.0))
    # Adding 1.5 * 2**mantissa rounds to an integer, and leaves it in the low bits.
    rounder = constant(1.5 * 2**mantissa)
    shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    # ln 2 in two parts, the first short enough for its product with n to be exact.
    r = multiply_add(n, constant(2.1219444005469058e-4), multiply_add(n, constant(-0.693359375), x))
    series = _polynomial(builder, r, [constant(1 / math.factorial(power)) for power in range(degree + 1)])
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([mantissa] * count))
    scaled = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
    return builder.select(in_range, scaled, constant(0.0))


@_lanewise(simd.log, _vector_or_scalar)
def _log(piece: _Piece) -> Any:
    """log(2**n * m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) of 1."""
    builder, x, count, bits = piece.call.builder, piece[0], piece.count, piece.dtype.bitwidth
    mantissa, bias, degree = (23, 127, 9) if bits == 32 else (52, 1023, 21)

    def real(value: float) -> Any:
        return x.type([value] * count)

    def whole(value: int) -> Any:
        return piece.of(ir.IntType(bits))([value] * count)

    word, half_step = builder.bitcast(x, whole(0).type), int((2 - math.sqrt(2)) * 2**mantissa)
    exponent = builder.lshr(builder.add(word, whole(half_step)), whole(mantissa))
    m = builder.bitcast(builder.sub(word, builder.shl(builder.sub(exponent, whole(bias)), whole(mantissa))), x.type)
    # As the mantissa of 2**mantissa, an integer becomes a float without an instruction that AVX2 lacks.
    n = builder.bitcast(builder.or_(exponent, whole(bias + mantissa << mantissa)), x.type)
    n = builder.fsub(n, real(2.0**mantissa + bias))
    s = builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))
    series = _polynomial(builder, builder.fmul(s, s), [real(2 / power) for power in range(1, degree + 1, 2)])
    result = _multiply_add(builder, series, s, builder.fmul(n, real(math.log(2))))
    return builder.select(builder.fcmp_ordered(">", x, real(0.0)), result, real(-math.inf))


@lowers(simd.prefetch, types.none)
def _prefetch(call: Call) -> None:
    call.external("llvm.prefetch.p0", ir.VoidType(), call.pointer(0, ir.IntType(8)), I32(0), I32(3), I32(1))
