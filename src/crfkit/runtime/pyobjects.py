"""Lets a kernel that holds the GIL read Python objects by address, through CPython's stable API.

Every reference is borrowed. That is safe because none of these calls can run Python code when given
an object of exactly the built-in type that it expects. They exist in compiled form only.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from crfkit.runtime.lowering import I32, I64, Call, lowers

_POINTER = cgutils.voidptr_t

# The type is the last field of an object's header.
_TYPE_OFFSET = object.__basicsize__ - 8


def _compiled_only(result_type: Any) -> Callable[[Callable[[Call], Any]], Callable[..., Any]]:
    def declare(build: Callable[[Call], Any]) -> Callable[..., Any]:
        def primitive(*arguments: Any) -> Any:
            raise TypeError(f"{build.__name__} can only be called from a compiled kernel")

        lowers(primitive, result_type)(build)
        return primitive

    return declare


def _object(call: Call, position: int = 0) -> Any:
    return call.builder.inttoptr(call.cast(position), _POINTER)


@_compiled_only(types.int64)
def type_of(call: Call) -> Any:
    """(object): the address of its type."""
    return call.builder.load(call.builder.inttoptr(call.builder.add(call.cast(0), I64(_TYPE_OFFSET)), I64.as_pointer()))


@_compiled_only(types.int64)
def list_length(call: Call) -> Any:
    """(list)"""
    return call.external("PyList_Size", I64, _object(call))


@_compiled_only(types.int64)
def list_item(call: Call) -> Any:
    """(list, index): the address of the item."""
    return call.builder.ptrtoint(call.external("PyList_GetItem", _POINTER, _object(call), call.cast(1)), I64)


@_compiled_only(types.UniTuple(types.int64, 3))
def dict_next(call: Call) -> Any:
    """(dict, cursor): the next cursor and the addresses of a key and its value; the key is 0 at the end."""
    builder = call.builder
    slots = [cgutils.alloca_once_value(builder, value) for value in (call.cast(1), I64(0), I64(0))]
    call.external("PyDict_Next", I32, _object(call), *slots)
    return call.context.make_tuple(builder, call.result, [builder.load(slot) for slot in slots])


@_compiled_only(types.UniTuple(types.int64, 2))
def utf8_of(call: Call) -> Any:
    """(str): the address and length of its UTF-8 form. The address is 0, with an error set, if it has none."""
    builder = call.builder
    length = cgutils.alloca_once_value(builder, I64(0))
    address = builder.ptrtoint(call.external("PyUnicode_AsUTF8AndSize", _POINTER, _object(call), length), I64)
    return call.context.make_tuple(builder, call.result, [address, builder.load(length)])


@_compiled_only(types.float64)
def float_of(call: Call) -> Any:
    """(float, int or bool): its value, or -1 with an error set."""
    return call.external("PyFloat_AsDouble", ir.DoubleType(), _object(call))


@_compiled_only(types.boolean)
def clear_error(call: Call) -> Any:
    """(ignored): whether an error was set."""
    was_set = cgutils.is_not_null(call.builder, call.external("PyErr_Occurred", _POINTER))
    call.external("PyErr_Clear", ir.VoidType())
    return was_set


@_compiled_only(types.none)
def copy_from(call: Call) -> None:
    """(bytes array, index, address, count)"""
    cgutils.raw_memcpy(call.builder, call.pointer(0), _object(call, 2), call.cast(3), 1)


@_compiled_only(types.int64)
def tuple_length(call: Call) -> Any:
    """(tuple)"""
    return call.external("PyTuple_Size", I64, _object(call))


@_compiled_only(types.int64)
def tuple_item(call: Call) -> Any:
    """(tuple, index): the address of the item."""
    return call.builder.ptrtoint(call.external("PyTuple_GetItem", _POINTER, _object(call), call.cast(1)), I64)


@_compiled_only(types.int64)
def dict_item(call: Call) -> Any:
    """(dict, str): the address of the value, or 0. All keys must be strings."""
    return call.builder.ptrtoint(call.external("PyDict_GetItem", _POINTER, _object(call), _object(call, 1)), I64)


@_compiled_only(types.int64)
def bytes_of(call: Call) -> Any:
    """(bytes): the address of its content."""
    return call.builder.ptrtoint(call.external("PyBytes_AsString", _POINTER, _object(call)), I64)


@_compiled_only(types.none)
def append_to_list(call: Call) -> None:
    """(list, object)"""
    call.external("PyList_Append", I32, _object(call), _object(call, 1))


@_compiled_only(types.boolean)
def set_float(call: Call) -> Any:
    """(dict, key, number): whether there was memory for it. The key must be a string or an integer that it has."""
    builder = call.builder
    number = call.external("PyFloat_FromDouble", _POINTER, call.cast(2, types.float64))
    exists = cgutils.is_not_null(builder, number)
    with builder.if_then(exists):
        call.external("PyDict_SetItem", I32, _object(call), _object(call, 1), number)
        call.external("Py_DecRef", ir.VoidType(), number)
    return exists
