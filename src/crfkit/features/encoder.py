"""The form of input that a model takes, and the way from that form to a shard."""

import sys
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.arrays import column_names, encode_arrays
from crfkit.features.chunks import length_of
from crfkit.features.conjunctions import Conjunctions
from crfkit.features.default import default_template
from crfkit.features.expansion import Expander, checked_tokens
from crfkit.features.forest import Forest
from crfkit.features.functions import FunctionFeatures
from crfkit.features.items import encode_items, with_missing_named
from crfkit.features.observer import Observations, Observer
from crfkit.features.series import NumericFeatures, Series, cells_of, is_badly_scaled
from crfkit.features.shard import Chunk, Shard, joined
from crfkit.features.template import Template
from crfkit.features.variables import column_kinds, observer_of_attributes, observer_of_columns, typed_columns
from crfkit.formats.tokenizer import check_tokenizer, tokenizer_behind
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names

Form = Literal["items", "arrays", "tokens"]

# Each adds attributes that follow from a chunk and those before: `derive`. `parts` and `restored` store it.
Derivation = FunctionFeatures | Conjunctions | Forest
_DERIVATIONS: dict[str, Any] = {each.kind: each for each in (FunctionFeatures, Conjunctions, Forest)}

_DESCRIPTIONS = {
    "items": "dicts or lists of attribute names",
    "arrays": "arrays of numbers",
    "tokens": "raw tokens (strings, or tuples of columns)",
}


def _form_of(sequence: Any, has_template: bool) -> Form:
    if type(sequence) is not list:
        return "tokens" if has_template and hasattr(sequence, "columns") else "arrays"
    token = next((each for each in sequence if each is not None), None)
    if isinstance(token, np.ndarray) and token.dtype.kind in "biuf":
        return "arrays"
    if isinstance(token, Mapping) or (isinstance(token, list | Set) and not has_template):
        return "items"
    return "tokens"


def _rows(sequence: Any) -> list[Any]:
    """A data frame's rows as tuples."""
    return sequence if type(sequence) is list else list(map(tuple, np.asarray(sequence).tolist()))


def _matrix(sequence: Any, number: int) -> Any:
    """A list of vectors as one array."""
    if type(sequence) is not list:
        return sequence
    if sequence and all(row is None for row in sequence):
        return np.full((len(sequence), 1), np.nan)
    for position, row in enumerate(sequence):
        if not isinstance(row, np.ndarray) or row.shape != sequence[0].shape:
            raise DataError(f"sequence {number}, position {position}: not a vector like the first token's")
    return np.array(sequence)


@dataclass(frozen=True)
class Encoder:
    form: Form
    n_columns: int = 0
    column_names: tuple[str, ...] | None = None
    template: Template | None = None
    template_is_builtin: bool = False
    ignores_extra_columns: bool = False  # as CRF++ and Wapiti do
    tokenizer: str | None = None
    tuples_are_names: bool = False  # as in CRFsuite, which has no columns
    series: Series | None = None
    takes_missing: bool = False  # in dicts
    derivations: tuple[Derivation, ...] = ()
    observer: Observer | None = None

    @staticmethod
    def suited_to(sequence: Any, number: int, template: Template | None) -> "Encoder":
        """The encoder for data like this sequence, which is not empty."""
        form = _form_of(sequence, template is not None)
        if form != "tokens" and template:
            raise DataTypeError(f"a template needs raw tokens, but sequence {number} holds {_DESCRIPTIONS[form]}")
        if form == "items":
            return Encoder(form)
        if form == "arrays":
            return Encoder(form, _matrix(sequence, number).shape[-1], column_names(sequence))
        token = next((each for each in _rows(sequence) if each is not None), None)
        n_columns = max(len(token), 1) if isinstance(token, tuple | list) else 1
        if template and template.columns and template.columns[-1] >= n_columns:
            column = template.columns[-1]
            raise DataError(
                f"{template.first_reading(column)} reads column {column}, but the token at sequence {number}, "
                f"position 0 has {n_columns} column(s), counted from 0"
            )
        return Encoder(form, n_columns, None, template or default_template(range(n_columns)), not template)

    @cached_property
    def _expander(self) -> Expander:
        assert self.template
        return Expander(self.template)

    @property
    def _widths(self) -> range:
        return range(self.n_columns, sys.maxsize if self.ignores_extra_columns else self.n_columns + 1)

    def reader_for(self, names: Names) -> Any:
        """A `TokenReader` for a model with these attributes, if they all come from the template."""
        if self.form != "tokens" or self.derivations or self.observer:
            return None
        from crfkit.features.token_walker import TokenReader

        return TokenReader.of(self._expander, self._widths, names)

    @property
    def functions(self) -> Any:
        return next((each.functions for each in self.derivations if isinstance(each, FunctionFeatures)), None)

    @property
    def reach(self) -> tuple[int, int] | None:
        """How many tokens the features look back and ahead, if there is a bound."""
        macros = [macro for rule in (self.template.rules if self.template else ()) for macro in rule.macros]
        offsets = [
            0,
            *(macro.offset for macro in macros),
            *(-lag for lag in (self.series.options.lags if self.series else ())),
        ]
        return None if self.functions or any(macro.anchor for macro in macros) else (-min(offsets), max(offsets))

    def with_series(self, options: NumericFeatures | None, whole: Chunk) -> "Encoder":
        """For arrays. Without options, they are standardised if they are badly scaled."""
        data = self._as_matrices(whole), self.n_columns, self.column_names
        options = options or (NumericFeatures() if is_badly_scaled(*data) else None)
        return replace(self, series=Series.fitted(options, *data) if options else None)

    def cells(self, chunk: Chunk) -> Array:
        """For dense arrays: all their rows."""
        return cells_of(self._as_matrices(chunk), self.n_columns, self.column_names)

    def with_observer(self, emissions: str, whole: Chunk) -> "Encoder":
        """Each column is a variable, unless there is a template or the arrays are sparse."""
        if self.form == "arrays" and not any(hasattr(each, "tocsr") for each in whole.sequences):
            names, columns = self.column_names or list(map(str, range(self.n_columns))), self._columns(whole)
            return replace(self, observer=observer_of_columns(columns, names, column_kinds(columns), emissions, whole))
        if self.template_is_builtin:
            names, kinds = ["word", *(f"column{k}" for k in range(1, self.n_columns))], "w" + "O" * (self.n_columns - 1)
            return replace(
                self,
                template=Template("B", source="the columns"),
                observer=observer_of_columns(self._columns(whole), names, kinds, emissions, whole),
            )
        encoder, rules = replace(self, takes_missing=self.form == "items"), self.template.rules if self.template else ()
        return replace(
            encoder,
            observer=observer_of_attributes(encoder._encode_input(whole), [rule.texts[0] for rule in rules], emissions),
        )

    def _columns(self, chunk: Chunk) -> list[Any]:
        if self.form == "arrays":
            return typed_columns(self._as_matrices(chunk), self.n_columns, self.column_names)
        self._check_form(chunk)
        absent = None if self.n_columns == 1 else (None,) * self.n_columns
        tokens = [token for sequence in chunk.sequences for token in _rows(sequence)]
        rows = [[("" if self.n_columns == 1 else absent) if token is None else token for token in tokens]]
        checked = checked_tokens(chunk._replace(sequences=rows), range(self.n_columns, self.n_columns + 1))
        if self.n_columns == 1:
            return [
                [
                    None if token is None else row if isinstance(row, str) else row[0]
                    for token, row in zip(tokens, checked, strict=True)
                ]
            ]
        return [[row[k] for row in checked] for k in range(self.n_columns)]

    def observe(self, chunk: Chunk) -> Observations:
        assert self.observer
        if self.observer.reads_columns:
            return self.observer.of_columns(self._columns(chunk), chunk)
        return self.observer.of_attributes(self._encode_input(chunk))

    def encode(self, chunk: Chunk) -> Shard:
        if self.observer:
            return self.observer.shard(self.observe(chunk))
        shard = self._encode_input(chunk)
        for derivation in self.derivations:
            shard = joined([shard, derivation.derive(chunk, shard)])
        return shard

    def _encode_input(self, chunk: Chunk) -> Shard:
        if self.tuples_are_names and all(type(sequence) is list for sequence in chunk.sequences):
            return encode_items(chunk, tuples_are_names=True)
        if self.form == "arrays":
            if self.series:
                return self.series.encode(self._as_matrices(chunk), self.column_names)
            return encode_arrays(self._as_matrices(chunk), self.n_columns, self.column_names)
        self._check_form(chunk)
        chunk = chunk._replace(sequences=list(map(_rows, chunk.sequences)))
        if self.form == "items":
            return encode_items(with_missing_named(chunk) if self.takes_missing else chunk)
        return self._expander.encode(chunk, self._widths)

    def _as_matrices(self, chunk: Chunk) -> Chunk:
        self._check_form(chunk)
        return chunk._replace(sequences=list(map(_matrix, chunk.sequences, chunk.numbers)))

    def _check_form(self, chunk: Chunk) -> None:
        has_template = self.template is not None and not self.template_is_builtin
        checked = None
        for sequence, number in zip(chunk.sequences, chunk.numbers, strict=True):
            if type(sequence) is list and (not sequence or type(sequence[0]) is checked):
                continue
            checked = type(sequence[0]) if type(sequence) is list else None
            if self.observer and type(sequence) is list and all(token is None for token in sequence):
                continue
            if length_of(sequence) and (form := _form_of(sequence, has_template)) != self.form:
                raise DataTypeError(
                    f"sequence {number} holds {_DESCRIPTIONS[form]}, but the model is trained on "
                    f"{_DESCRIPTIONS[self.form]}. If that is what you passed, a level of nesting is missing"
                )

    def with_tokenizer(self, tokenizer: str | None, sample: Chunk) -> "Encoder":
        """For single words, the given tokeniser or else the one that the sample suggests."""
        if tokenizer is None and self.form == "tokens" and self.n_columns == 1 and not self.tokenizer:
            tokens = (token for sequence in sample.sequences for token in _rows(sequence))
            words = (token[0] if isinstance(token, tuple | list) and token else token for token in tokens)
            tokenizer = tokenizer_behind(word for word in words if isinstance(word, str))
        return self if tokenizer is None else replace(self, tokenizer=check_tokenizer(tokenizer))

    def to_json(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "n_columns": self.n_columns,
            "column_names": self.column_names,
            "template": self.template and self.template.to_json(),
            "template_is_builtin": self.template_is_builtin,
            "ignores_extra_columns": self.ignores_extra_columns,
            "tokenizer": self.tokenizer,
            "tuples_are_names": self.tuples_are_names,
            "series": self.series and self.series.to_json(),
            "observer": self.observer and self.observer.to_json(),
            "takes_missing": self.takes_missing,
            "derivations": [{"kind": each.kind, **each.parts()[0]} for each in self.derivations],
        }

    def arrays(self) -> dict[str, Array]:
        return {
            f"derived{k}_{name}": array
            for k, each in enumerate(self.derivations)
            for name, array in each.parts()[1].items()
        }

    @staticmethod
    def from_json(data: dict[str, Any], arrays: Mapping[str, Array] = {}, function: Any = None) -> "Encoder":
        form, n_columns, names = data["form"], int(data["n_columns"]), data["column_names"]
        template = data["template"] and Template(**data["template"])
        if form not in _DESCRIPTIONS or (form == "tokens") != bool(template) or (names and len(names) != n_columns):
            raise ValueError("its description of the input is inconsistent")
        if template and template.columns and template.columns[-1] >= n_columns:
            raise ValueError("its template reads a column that the input lacks")
        flags = bool(data["template_is_builtin"]), bool(data["ignores_extra_columns"])
        tokenizer = None if data["tokenizer"] is None else check_tokenizer(data["tokenizer"])
        series = data.get("series") and Series.from_json(data["series"])
        if series and (form != "arrays" or len(series.columns) != n_columns):
            raise ValueError("its numeric columns do not fit its input")
        derivations = tuple(
            _DERIVATIONS[each["kind"]].restored(
                each, {name.removeprefix(f"derived{k}_"): array for name, array in arrays.items()}, function
            )
            for k, each in enumerate(data.get("derivations", ()))
        )
        return Encoder(
            form,
            n_columns,
            tuple(map(str, names)) if names else None,
            template,
            *flags,
            tokenizer,
            bool(data["tuples_are_names"]),
            series or None,
            bool(data.get("takes_missing")),
            derivations,
            Observer.from_json(data["observer"], n_columns) if data.get("observer") else None,
        )
