"""NumPy arrays, SciPy sparse arrays and data frames, one row per token, to a shard."""

from typing import Any

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import Batch
from crfkit.features.items import check_values
from crfkit.features.shard import Chunk, Shard
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names


def is_array(sequence: Any) -> bool:
    if isinstance(sequence, np.ndarray):
        return sequence.dtype.kind in "biufc"
    return hasattr(sequence, "tocsr") or hasattr(sequence, "columns")


def column_names(sequence: Any) -> tuple[str, ...] | None:
    """A data frame's column names. Numbered columns, as a frame made from an array has, are not names."""
    columns = list(getattr(sequence, "columns", ()))
    return None if columns == list(range(len(columns))) else tuple(map(str, columns))


def dense_entries(dense: Array) -> tuple[Array, Array, Array]:
    """Where each row's entries start, and the columns and values of those that are not 0."""
    present = dense != 0
    columns = np.broadcast_to(np.arange(dense.shape[1], dtype=np.int32), dense.shape)
    return offsets_of(present.sum(axis=1)), columns[present], dense[present]


def encode_arrays(chunk: Chunk, n_columns: int, names: tuple[str, ...] | None) -> Shard:
    """An attribute is named after its column: by `names`, or else by its number. Zeros are left out."""
    matrices = [
        _checked(sequence, number, n_columns, names)
        for sequence, number, length in zip(chunk.sequences, chunk.numbers, np.diff(chunk.offsets), strict=True)
        if length
    ]
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        token_offsets, columns, values = dense_entries(
            np.concatenate(matrices) if matrices else np.zeros((0, n_columns))
        )
    else:
        from scipy import sparse

        stacked = sparse.vstack([sparse.csr_array(m) if isinstance(m, np.ndarray) else m for m in matrices], "csr")
        stacked.check_format()
        stacked.sum_duplicates()
        stacked.eliminate_zeros()
        token_offsets, columns, values = stacked.indptr.astype(np.int64), stacked.indices, stacked.data

    used: Array = np.arange(n_columns) if n_columns <= len(columns) else np.unique(columns)
    if len(used) < n_columns:  # Hashed features have far more columns than entries.
        columns = used.searchsorted(columns)
    strings = [names[column] if names else str(column) for column in used.tolist()]

    def place(entry: int) -> str:
        token = int(token_offsets.searchsorted(entry, "right")) - 1
        return f"{chunk.place(token)}: column {strings[columns[entry]]}"

    values = values.astype(np.float64, copy=False)
    check_values(values, place)
    batch = Batch(chunk.offsets, token_offsets, columns.astype(np.int32), None if (values == 1).all() else values)
    return Shard(batch, Names.of(strings))


def ordered_columns(sequence: Any, number: int, n_columns: int, names: tuple[str, ...] | None) -> Any:
    """An array with the model's columns, in its order."""
    if not is_array(sequence):
        raise DataTypeError(f"sequence {number} is a {type(sequence).__name__}, where an array is expected")
    if len(sequence.shape) != 2 or sequence.shape[1] != n_columns:
        raise DataError(f"sequence {number} has the shape {sequence.shape}; (tokens, {n_columns}) is expected")
    given = column_names(sequence)
    if names and given and sorted(given) != sorted(names):
        odd = sorted(set(given) ^ set(names))
        raise DataError(f"sequence {number} has other columns than the model; not in both: {odd}")
    matrix = sequence if hasattr(sequence, "tocsr") else np.asarray(sequence)
    if matrix.dtype.kind == "c":
        raise DataTypeError(f"sequence {number} holds complex numbers")
    return matrix[:, [given.index(name) for name in names]] if names and given and given != names else matrix


def _checked(sequence: Any, number: int, n_columns: int, names: tuple[str, ...] | None) -> Any:
    matrix = ordered_columns(sequence, number, n_columns, names)
    if matrix.dtype.kind in "biuf":
        return matrix
    return np.column_stack([_numeric(matrix[:, k], number, names[k] if names else k) for k in range(n_columns)])


def _numeric(column: Array, number: int, name: str | int) -> Array:
    for position, value in enumerate(column):
        if not isinstance(value, int | float | np.number | np.bool_):
            raise DataTypeError(
                f"sequence {number}, position {position}: column {name} holds {value!r:.40}, not a number; "
                "for columns of text, use numeric=NumericFeatures(), or pass frame.to_dict('records')"
            )
    return column.astype(np.float64)
