"""`crfkit inspect`."""

import json
from typing import Any

from crfkit.display.escaping import printable
from crfkit.display.terminal import console, table
from crfkit.models.chain import ChainModel
from crfkit.models.weights import edge_weights, link_weights, node_weights


def _facts(model: ChainModel) -> dict[str, Any]:
    encoder = model.encoder
    return {
        "model": "linear chain",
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
    if isinstance(value, list):
        return " ".join(map(str, value))
    return f"{value:,.6g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def run_inspection(model: ChainModel, top: int, label_name: str | None, only_template: bool, as_json: bool) -> None:
    if only_template:
        if not model.encoder.template:
            raise ValueError("this model has no template: it was trained on dicts or arrays")
        print(printable(model.encoder.template.text.strip()))
        return
    names = list(map(str, model.labels))
    if label_name is not None and label_name not in names:
        raise ValueError(f"the model has no label {label_name!r}; its labels are {' '.join(names)}")
    label = None if label_name is None else names.index(label_name)
    tables = {
        "transitions": (("from", "to"), link_weights(model, top, label)),
        "state_features": (("attribute", "label"), node_weights(model, top, label)),
        "edge_features": (("attribute", "from", "to"), edge_weights(model, top, label)),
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
            rows = [
                (*(("(start)", "(end)")[k] if part is None else part for k, part in enumerate(key)), f"{weight:+.3f}")
                for key, weight in weights.items()
            ]
            out.print(f"\nStrongest {name.replace('_', ' ')}", style="bold")
            out.print(table((*headings, "weight"), rows, len(headings)))
