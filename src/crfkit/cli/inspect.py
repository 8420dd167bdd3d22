"""`crfkit inspect`."""

import heapq
import json
from typing import Any

from crfkit.display.escaping import printable
from crfkit.display.terminal import console, table
from crfkit.models.base import Model
from crfkit.models.facts import facts_of, readable_facts, shown


def _probabilities(model: Any, top: int, label: Any) -> dict[str, Any]:
    """A generative model's largest, and all its means and variances."""

    def listed(rows: Any, table: Any, count: int | None) -> dict[Any, float]:
        pairs = (
            ((row, own), each)
            for row, line in zip(rows, table.tolist(), strict=True)
            for own, each in zip(model.labels, line, strict=True)
            if label in (None, own)
        )
        return dict(pairs if count is None else heapq.nlargest(count, pairs, key=lambda pair: pair[1]))

    parameters, gaussians = model.parameters, [each.name for each in model.observer.gaussians]
    categories = model.observer.names.strings()[: len(parameters.emissions)]
    return {
        "transitions": (["from", "to"], listed([*model.labels, None], parameters.links, top)),
        "emissions": (["category", "label"], listed(categories, parameters.emissions, top)),
        "means": (["variable", "label"], listed(gaussians, model.means_.T, None)),
        "variances": (["variable", "label"], listed(gaussians, model.variances_.T, None)),
    }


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
    heading = "weight"
    if hasattr(model, "parameters"):
        tables, heading = _probabilities(model, top, label), "value"
    if as_json:
        listed = {
            name: [{**dict(zip(headings, key, strict=True)), heading: weight} for key, weight in weights.items()]
            for name, (headings, weights) in tables.items()
        }
        print(json.dumps(facts_of(model) | listed, indent=2))
        return
    out = console()
    for name, fact in readable_facts(model).items():
        out.print(printable(f"{name:<14} {fact}"))
    for name, (headings, weights) in tables.items():
        if weights:
            blanks = [{"from": "(start)", "to": "(end)"}.get(each, "") for each in headings]
            rows = [
                (
                    *(blank if part is None else shown(part) for blank, part in zip(blanks, key, strict=True)),
                    f"{weight:+.3f}" if heading == "weight" else f"{weight:.4g}",
                )
                for key, weight in weights.items()
            ]
            out.print(f"\n{'Strongest ' * (heading == 'weight')}{name.replace('_', ' ')}", style="bold")
            out.print(table((*headings, heading), rows, len(headings)))
