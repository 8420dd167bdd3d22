"""`crfkit inspect`."""

import json
from typing import Any

from crfkit.display.escaping import printable
from crfkit.display.terminal import console, table
from crfkit.models.base import Model


def _facts(model: Model) -> dict[str, Any]:
    encoder = model.encoder
    return {
        "model": "linear chain" if model.kind == "chain" else model.kind,
        "labels": model.classes_,
        "span_scheme": model.span_scheme,
        "imported_from": model.info.get("imported_from"),
        "input": encoder.form,
        "tokenizer": encoder.tokenizer,
        "features": encoder.template and ("built-in" if encoder.template_is_builtin else "template"),
        "attributes": model.attribute_names.size,
        "weights": len(model.weights),
        **dict(model.info.get("training", {})),
    }


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(f"[{_shown(each)}]" if isinstance(each, list) else str(each) for each in value)
    return f"{value:,.6g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def run_inspection(model: Model, top: int, label_name: str | None, only_template: bool, as_json: bool) -> None:
    if only_template:
        if not model.encoder.template:
            raise ValueError("this model has no template: it was trained on dicts or arrays")
        print(printable(model.encoder.template.text.strip()))
        return
    values = (value[-1] if isinstance(value, tuple) else value for value in model.axes(0)[-1].values)
    labels = {str(value): value for value in values}
    if label_name is not None and label_name not in labels:
        raise ValueError(f"the model has no label {label_name!r}; its labels are {' '.join(labels)}")
    label = None if label_name is None else labels[label_name]
    tables = {
        name: ([axis.heading for axis in model.axes(model.TABLE_NAMES.index(name))], model.weights_of(name, top, label))
        for name in dict.fromkeys(("transitions", *model.TABLE_NAMES))
    }
    if as_json:
        listed = {
            name: [{**dict(zip(headings, key, strict=True)), "weight": weight} for key, weight in weights.items()]
            for name, (headings, weights) in tables.items()
        }
        print(json.dumps(_facts(model) | listed, indent=2))
        return
    out = console()
    for name, value in _facts(model).items():
        if value is not None:
            out.print(printable(f"{name.replace('_', ' '):<14} {_shown(value)}"))
    for name, (headings, weights) in tables.items():
        if weights:
            blanks = [{"from": "(start)", "to": "(end)"}.get(heading, "") for heading in headings]
            rows = [
                (
                    *(blank if part is None else _shown(part) for blank, part in zip(blanks, key, strict=True)),
                    f"{weight:+.3f}",
                )
                for key, weight in weights.items()
            ]
            out.print(f"\nStrongest {name.replace('_', ' ')}", style="bold")
            out.print(table((*headings, "weight"), rows, len(headings)))
