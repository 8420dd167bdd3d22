"""Which columns of a file are the input, and which is the label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crfkit.errors import DataError
from crfkit.formats.columns import CONLLU_COLUMNS, Dialect

Column = int | str


class Selection(NamedTuple):
    is_conllu: bool
    width: int | None  # None for an imported model, which does not say
    inputs: tuple[int, ...]
    label: int | None
    names: tuple[str, ...] = ()  # a table's header
    keys: tuple[str, ...] = ()  # the JSON keys that were asked for: the label's, then the inputs'
    more_labels: tuple[int, ...] = ()

    @staticmethod
    def from_json(data: dict[str, Any], n_inputs: int) -> "Selection":
        width, inputs, label = (
            int(data["width"]),
            tuple(map(int, data["inputs"])),
            None if data["label"] is None else int(data["label"]),
        )
        names, keys = (tuple(map(str, data[name])) for name in ("names", "keys"))
        found = Selection(
            bool(data["is_conllu"]), width, inputs, label, names, keys, tuple(map(int, data.get("more_labels", ())))
        )
        if (
            len(inputs) != n_inputs
            or not all(0 <= k < width for k in (*inputs, *found.labels))
            or len(names) not in (0, width)
        ):
            raise ValueError("its file's columns do not fit its input")
        return found

    @property
    def labels(self) -> tuple[int, ...]:
        return () if self.label is None else (self.label, *self.more_labels)

    def name(self, column: int) -> str:
        names = CONLLU_COLUMNS if self.is_conllu else self.names or (*self.keys[1:], *self.keys[:1])
        return names[column] if len(names) == self.width and names[column] else f"column {column}"

    def adapted_to(self, dialect: Dialect, source: str) -> "Selection":
        """The same inputs in another file, which may lack the label column or have the inputs alone."""
        n_inputs, n_labels = len(self.inputs), 1 + len(self.more_labels)
        width = n_inputs + n_labels
        plain = Selection(False, width, tuple(range(n_inputs)), n_inputs, more_labels=tuple(range(n_inputs + 1, width)))
        if self.names:
            return plain.adapted_to(dialect, source)
        if (dialect.is_conllu, dialect.width) == (self.is_conllu, self.width):
            return self
        if dialect.is_conllu and n_inputs == 1:
            return select(dialect, source, two_labels=n_labels > 1)
        if not dialect.is_conllu:
            if self.labels and not self.is_conllu and dialect.width + n_labels == self.width:
                inputs = tuple(k - sum(k > label for label in self.labels) for k in self.inputs)
                return Selection(False, dialect.width, inputs, None)
            if dialect.width == n_inputs:
                return Selection(False, n_inputs, plain.inputs, None)
            if dialect.width == width:
                return plain
            if self.width is None and dialect.width > n_inputs:
                return Selection(False, dialect.width, plain.inputs, dialect.width - 1)
        trained_on = "CoNLL-U" if self.is_conllu else f"{self.width or 'several'} columns"
        raise DataError(
            f"{source} has {dialect.width} column(s), but the model was trained on {trained_on}, "
            f"and reads {n_inputs} of them"
        )

    def labelled_in(self, dialect: Dialect, source: str, label_column: Column | None = None) -> "Selection":
        """Like `adapted_to`, for a file that must have labels."""
        if label_column is not None:
            return select(
                dialect,
                source,
                label_column,
                self.inputs if dialect.is_conllu == self.is_conllu and not self.names else None,
            )
        adapted = self.adapted_to(dialect, source)
        if adapted.label is None:
            raise DataError(f"{source} has no label column: its {dialect.width} column(s) are all inputs of the model")
        return adapted


def column_index(column: Column, dialect: Dialect, source: str) -> int:
    """Numbers count from 0, or from -1 at the end. CoNLL-U columns also go by name."""
    text = str(column).strip().upper()
    if dialect.is_conllu and text in CONLLU_COLUMNS:
        return CONLLU_COLUMNS.index(text)
    if text.removeprefix("-").isdecimal() and -dialect.width <= int(text) < dialect.width:
        return int(text) % dialect.width
    names = f", or {', '.join(CONLLU_COLUMNS)}" if dialect.is_conllu else ""
    raise DataError(f"{source} has no column {str(column).strip()}; choose from 0 to {dialect.width - 1}{names}")


def select(
    dialect: Dialect,
    source: str,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    labelled: bool = True,
    two_labels: bool = False,
) -> Selection:
    """`label_column` may name several, with commas between."""
    labels = []
    if labelled:
        if dialect.width < 2:
            raise DataError(f"{source} has one column; it needs a token and a label, with tabs or spaces between")
        default = (("-1", "-2,-1"), ("UPOS", "UPOS,XPOS"))[dialect.is_conllu][two_labels]
        labels = [
            column_index(each, dialect, source)
            for each in str(default if label_column is None else label_column).split(",")
        ]
    if columns:
        inputs = tuple(column_index(column, dialect, source) for column in columns)
    elif dialect.is_conllu:
        inputs = (CONLLU_COLUMNS.index("FORM"),)
    else:
        # Columns after the label are usually deeper annotation, made with its help.
        inputs = tuple(k for k in range(min(labels, default=0) or dialect.width) if k not in labels)
    selection = Selection(
        dialect.is_conllu, dialect.width, inputs, labels[0] if labels else None, more_labels=tuple(labels[1:])
    )
    for label in set(labels) & set(inputs):
        raise DataError(f"{source}: {selection.name(label)} is the label column, so it cannot also be an input")
    if len(set(labels)) < len(labels):
        raise DataError(f"{source}: a label column is named twice")
    if not inputs:
        raise DataError(f"{source}: all of its {dialect.width} columns would be labels, and none an input")
    return selection
