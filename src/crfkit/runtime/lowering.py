"""Teaches Numba calls that are written in LLVM IR, and has those of `rawbytes`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from crfkit.runtime import rawbytes

I16, I32, I64, I128 = map(ir.IntType, (16, 32, 64, 128))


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
