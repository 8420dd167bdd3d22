"""Portable LLVM IR for the operations of `simd` and `rawbytes`."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from crfkit.runtime import rawbytes, simd

I16, I32, I64, I128 = map(ir.IntType, (16, 32, 64, 128))

# Lets a * b + c fuse. No flag assumes finite values, since -inf marks what is forbidden.
_FUSE = ("contract",)


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Vector({dtype}, {count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def register(function: Any, result_type: Callable[..., Any], emit: Any, first: Any = types.Any) -> None:
    """Teach Numba a call: `result_type` types it (None declines) and `emit` writes its IR."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            result = result_type(*arguments)
            return None if result is None else signature(result, *map(types.unliteral, arguments))

    infer_global(function, types.Function(Template))
    lower_builtin(function, first, types.VarArg(types.Any))(emit)


class Call:
    """The arguments of one call being lowered, with the conversions that most operations need."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, signature.args, values
        self.result = signature.return_type

    def cast(self, position: int, target: Any = types.int64) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], target)

    def pointer(self, position: int, pointee: Any = None) -> Any:
        """The address of array[index], for an array argument that is followed by its index."""
        array = self.context.make_array(self.types[position])(self.context, self.builder, self.values[position])
        address = self.builder.gep(array.data, [self.cast(position + 1)])
        return address if pointee is None else self.builder.bitcast(address, pointee.as_pointer())

    def vector(self, position: int, target: VectorType) -> Any:
        """An argument as a vector, a scalar being repeated."""
        if isinstance(self.types[position], VectorType):
            return self.values[position]
        empty = self.context.get_value_type(target)(None)
        single = self.builder.insert_element(empty, self.cast(position, target.dtype), I32(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(I32, target.count)(None))

    def external(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)


_pending: list[tuple[Any, ...]] = []


def lowers(function: Any, result_type: Any, first: Any = types.Any) -> Callable[[Callable[[Call], Any]], None]:
    """Make the decorated function, which is given a `Call`, the compiled form of `function`."""
    typer = (lambda *arguments: result_type) if isinstance(result_type, types.Type) else result_type

    def decorate(build: Callable[[Call], Any]) -> None:
        def emit(context: Any, *rest: Any) -> Any:
            value = build(Call(context, *rest))
            return context.get_dummy_value() if result_type is types.none else value

        _pending.append((function, typer, emit, first))

    return decorate


def register_primitives() -> None:
    while _pending:
        register(*_pending.pop())


def _vector_like(array: Any, _: Any, lanes: Any) -> VectorType:
    return VectorType(types.float32 if array.dtype == types.uint16 else array.dtype, 1 << len(lanes))


def _same_vector(left: Any, *rest: Any) -> VectorType | None:
    fits = isinstance(left, VectorType) and all(x == left or isinstance(x, types.Number) for x in rest)
    return left if fits else None


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(call: Call, combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Combine the two halves of a vector until one lane is left."""
    value, count = call.values[0], call.types[0].count
    while count > 1:
        count //= 2
        masks = (ir.VectorType(I32, count)(list(range(at, at + count))) for at in (0, count))
        value = combine(call.builder, *(call.builder.shuffle_vector(value, value, mask) for mask in masks))
    return call.builder.extract_element(value, I32(0))


def _arithmetic(instruction: str, call: Call) -> Any:
    return getattr(call.builder, instruction)(call.values[0], call.vector(1, call.result), flags=_FUSE)


for _operator, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    lowers(_operator, _same_vector, VectorType)(functools.partial(_arithmetic, _instruction))

lowers(simd.width, types.int64)(lambda call: I64(1 << len(call.types[0])))
lowers(simd.splat, _vector_like)(lambda call: call.vector(1, call.result))
lowers(simd.maximum, _same_vector)(lambda call: _larger(call.builder, *call.values))
lowers(simd.total, lambda vector: vector.dtype)(lambda call: _fold(call, ir.IRBuilder.fadd))
lowers(simd.largest, lambda vector: vector.dtype)(lambda call: _fold(call, _larger))


@lowers(simd.load, _vector_like)
def _load(call: Call) -> Any:
    builder, floats = call.builder, call.context.get_value_type(call.result)
    if call.types[0].dtype != types.uint16:
        return builder.load(call.pointer(0, floats), align=4)
    words = ir.VectorType(I32, floats.count)
    halves = builder.load(call.pointer(0, ir.VectorType(I16, floats.count)), align=2)
    return builder.bitcast(builder.shl(builder.zext(halves, words), words([16] * floats.count)), floats)


@lowers(simd.store, types.none)
def _store(call: Call) -> None:
    builder, value, count = call.builder, call.values[2], call.types[2].count
    assert call.types[2].dtype == _vector_like(call.types[0], None, ()).dtype
    if call.types[0].dtype == types.uint16:
        words = ir.VectorType(I32, count)
        rounded = builder.add(builder.bitcast(value, words), words([0x8000] * count))
        value = builder.trunc(builder.lshr(rounded, words([16] * count)), ir.VectorType(I16, count))
    builder.store(value, call.pointer(0, value.type), align=2)


@lowers(simd.where_positive, _same_vector)
def _where_positive(call: Call) -> Any:
    positive = call.builder.fcmp_ordered(">", call.values[0], call.values[0].type(None))
    return call.builder.select(positive, call.vector(1, call.result), call.vector(2, call.result))


@lowers(simd.find, types.int64)
def _find(call: Call) -> Any:
    builder, vector = call.builder, call.types[0]
    equal = builder.fcmp_ordered("==", call.values[0], call.vector(1, vector))
    bits = builder.zext(builder.bitcast(equal, ir.IntType(vector.count)), I64)
    return builder.cttz(bits, ir.IntType(1)(0))


@lowers(simd.exp, _same_vector)
def _exp(call: Call) -> Any:
    """exp(x) = 2**n * exp(r), where n = round(x / ln 2) and exp(r) is a Taylor series exact to an ulp."""
    builder, x, count, bits = call.builder, call.values[0], call.result.count, call.result.dtype.bitwidth
    mantissa, degree, lowest = (23, 6, -80.0) if bits == 32 else (52, 12, -700.0)
    integers = ir.VectorType(ir.IntType(bits), count)

    def constant(value: float) -> Any:
        return x.type([value] * count)

    def multiply_add(left: Any, right: Any, addend: Any) -> Any:
        return builder.fadd(builder.fmul(left, right, flags=_FUSE), addend, flags=_FUSE)

    in_range = builder.fcmp_ordered(">", x, constant(lowest))
    x = builder.select(in_range, x, constant(0.0))
    # Adding 1.5 * 2**mantissa rounds to an integer, and leaves it in the low bits.
    rounder = constant(1.5 * 2**mantissa)
    shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    # ln 2 in two parts, the first short enough for its product with n to be exact.
    r = multiply_add(n, constant(2.1219444005469058e-4), multiply_add(n, constant(-0.693359375), x))
    series = constant(1 / math.factorial(degree))
    for power in reversed(range(degree)):
        series = multiply_add(series, r, constant(1 / math.factorial(power)))
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([mantissa] * count))
    scaled = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
    return builder.select(in_range, scaled, constant(0.0))


@lowers(simd.prefetch, types.none)
def _prefetch(call: Call) -> None:
    call.external("llvm.prefetch.p0", ir.VoidType(), call.pointer(0, ir.IntType(8)), I32(0), I32(3), I32(1))


@lowers(rawbytes.word_at, types.int64)
def _word_at(call: Call) -> Any:
    builder, remaining = call.builder, call.cast(2)
    count = call.external("llvm.smax.i64", I64, remaining, I64(0))
    partial = builder.not_(builder.shl(I64(-1), builder.and_(builder.mul(count, I64(8)), I64(63))))
    mask = builder.select(builder.icmp_signed("<", remaining, I64(8)), partial, I64(-1))
    return builder.and_(builder.load(call.pointer(0, I64), align=1), mask)


@lowers(rawbytes.mix, types.int64)
def _mix(call: Call) -> Any:
    builder = call.builder
    product = builder.mul(builder.zext(builder.xor(call.cast(0), call.cast(1)), I128), I128(rawbytes.MULTIPLIER))
    folded = builder.trunc(builder.xor(builder.lshr(product, I128(64)), product), I64)
    return builder.and_(folded, I64(2**63 - 1))


@lowers(rawbytes.copy_bytes, types.none)
def _copy_bytes(call: Call) -> None:
    cgutils.raw_memmove(call.builder, call.pointer(0), call.pointer(2), call.cast(4), 1)
