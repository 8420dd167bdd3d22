"""The pieces of a page that need no data: a model's facts, transitions, strongest features and training curve."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crfkit.display.html_tables import bar_list, card, fact_list, heat_map
from crfkit.display.markup import Html, element, joined, name, note, notebook_cell
from crfkit.models.base import Model
from crfkit.models.facts import readable_facts
from crfkit.models.feature_names import feature_name, label_name
from crfkit.models.history import history_of
from crfkit.models.weights import Axis

MOST_LABELS = 30
_MOST_MAPS = 4
# Weights that are all near zero stay pale.
_FAINTEST_SCALE = 0.25
_FEATURES_PER_LABEL = 8


def _largest(values: NDArray[Any], most: int) -> NDArray[Any]:
    """The places of the largest values that are not zero, from the largest down."""
    places = np.flatnonzero(values)
    places = places[np.argpartition(-values[places], most)[:most]] if len(places) > most else places
    return places[np.lexsort((places, -values[places]))]


def _weights(model: Model, table: str) -> tuple[list[Axis], NDArray[Any]]:
    index = model.TABLE_NAMES.index(table)
    return model.axes(index), model.layout.split(model.weights)[index]


def _is_generative(model: Model) -> bool:
    return model.kind in ("hmm", "naive-bayes")


def facts(model: Model) -> Html:
    counts = " × ".join(f"{len(labels):,}" for labels in model.label_columns)
    return fact_list(readable_facts(model) | {"labels": counts})


def _transition_map(labels: Any, sources: NDArray[Any], targets: NDArray[Any], values: NDArray[Any]) -> Html:
    """The last of the labels stands for the start and the end."""
    sizes = sum(np.bincount(ids, np.abs(values), len(labels))[:-1] for ids in (sources, targets))
    kept = np.append(_largest(np.asarray(sizes), MOST_LABELS), len(labels) - 1)
    rows, columns = np.intersect1d(kept, sources), np.intersect1d(kept, targets)
    chosen, matrix = np.isin(sources, rows) & np.isin(targets, columns), np.zeros((len(rows), len(columns)))
    matrix[rows.searchsorted(sources[chosen]), columns.searchsorted(targets[chosen])] = values[chosen]
    pattern = ".2f" if np.abs(matrix).max(initial=0) <= 1 else ".1f"
    texts = [[format(value, f"z{pattern}") if value else "" for value in row] for row in matrix.tolist()]
    row_names, column_names = (
        [blank if labels[k] is None else str(labels[k][1] if isinstance(labels[k], tuple) else labels[k]) for k in ids]
        for ids, blank in ((rows, "(start)"), (columns, "(end)"))
    )
    drawn = heat_map(row_names, column_names, texts, matrix / np.abs(matrix).max(initial=_FAINTEST_SCALE))
    if (n := np.count_nonzero(sizes)) <= MOST_LABELS:
        return drawn
    return joined(drawn, note(f"These are the {MOST_LABELS} labels of {n:,} with the strongest transitions."))


def _edge_heading(model: Model, kind: int) -> str:
    if len(model.label_columns) == 1:
        return f"Edges of the type “{model.layout.wiring.type_names[kind]}”"
    left, right = (column + 1 for column in model.layout.wiring.type_columns[kind])
    return f"Label column {left}" if left == right else f"Label columns {left} and {right}, at the same token"


def transitions(model: Model) -> Html:
    (*edges, sources, targets), weights = _weights(model, "transitions")
    if not model.LINKS_LABELS or not weights.any():
        return note("This model has no transition weights.")
    if _is_generative(model):
        drawn = _transition_map(sources.values, sources.ids, targets.ids, np.exp(weights))
        return joined(note("The probability that the column's label follows the row's."), drawn)
    meaning = note("The weight of going from the row's label to the column's. Blue favours it, and a blank has none.")
    if not edges:
        return joined(meaning, _transition_map(sources.values, sources.ids, targets.ids, weights))
    # The last type of edge is that of the start and end weights.
    types, pieces = edges[0], [meaning]
    sizes = np.bincount(types.ids, np.abs(weights), len(types.values))[:-1]
    for kind in np.sort(_largest(sizes, _MOST_MAPS)):
        own = types.ids == kind
        pieces.append(element("h3", name(_edge_heading(model, kind))))
        pieces.append(_transition_map(sources.values, sources.ids[own], targets.ids[own], weights[own]))
    if (n := np.count_nonzero(sizes)) > _MOST_MAPS:
        pieces.append(note(f"These are the {_MOST_MAPS} types of edge of {n:,} with the strongest weights."))
    return joined(*pieces)


def _strongest(
    model: Model, axes: list[Axis], weights: NDArray[Any], among: NDArray[Any], with_labels: bool
) -> list[Any]:
    chosen, found = among[_largest(np.abs(weights[among]), _FEATURES_PER_LABEL)], []
    headings = [axis.heading for axis in axes]
    for *key, weight in zip(*(axis.take(chosen) for axis in axes), weights[chosen].tolist(), strict=True):
        labels = (part for each, part in zip(headings, key, strict=True) if each in ("before", "from", "to", "label"))
        parts = feature_name(model, headings, key), " → ".join(map(label_name, labels)) * with_labels
        found.append((": ".join(filter(None, parts)), weight))
    return found


def _weight_cards(model: Model) -> tuple[list[Html], int]:
    """Also how many labels have features."""
    axes, weights = _weights(model, "state_features")
    labels = axes[-1]
    sizes = np.bincount(labels.ids, np.abs(weights))
    lists = [
        (label_name(labels.values[k]), _strongest(model, axes, weights, np.flatnonzero(labels.ids == k), False))
        for k in np.sort(_largest(sizes, MOST_LABELS))
    ]
    for table in model.TABLE_NAMES:
        if table not in ("state_features", "transitions"):
            axes, weights = _weights(model, table)
            title = f"({table.replace('_', ' ')})"
            lists.append((title, _strongest(model, axes, weights, np.arange(len(weights)), True)))
    largest = max((abs(weight) for _, rows in lists for _, weight in rows), default=1)
    return [card(title, bar_list(rows, largest=largest)) for title, rows in lists if rows], int(np.count_nonzero(sizes))


def _emission_cards(model: Any) -> Iterator[Html]:
    emissions, gaussians = model.parameters.emissions, model.observer.gaussians
    for k in np.sort(_largest(model.parameters.links.sum(axis=0), MOST_LABELS)):
        likeliest = _largest(emissions[:, k], _FEATURES_PER_LABEL)
        values = list(zip(model.observer.names.select(likeliest).strings(), emissions[likeliest, k], strict=True))
        furthest = _largest(np.abs(model.parameters.means[:, k]), _FEATURES_PER_LABEL)
        means = [(f"mean of {gaussians[each].name}", model.means_[k, each]) for each in furthest]
        yield card(model.labels[k], bar_list(values, ".3f", 1), bar_list(means, ".4g"))


def strongest_features(model: Model) -> Html:
    if _is_generative(model):
        cards, n = list(_emission_cards(model)), len(model.labels)
        meaning = "Each label's likeliest values with their probabilities, and its means that lie furthest out."
    else:
        cards, n = _weight_cards(model)
        meaning = "Each label's largest weights. Blue speaks for the label, and red against it."
    if not cards:
        return note("This model has no feature weights.")
    rest = f" These are the {MOST_LABELS} labels of {n:,} that carry most weight." * (n > MOST_LABELS)
    return joined(note(meaning + rest), element("div", *cards, css="cards"))


def training_curve(model: Model) -> Html:
    if not (history := history_of(model)):
        if "imported_from" in model.info:
            return note("An imported model holds no record of its training.")
        if model.info.get("training", {}).get("iterations") == 0:
            return note("This model was fitted without iterations, so it has no training curve.")
        return note("This model holds no record of its iterations.")
    if not find_spec("matplotlib"):
        return note("The training curve needs Matplotlib: pip install 'crfkit[report]'")
    from crfkit.display.plots import training_plot

    return joined(note("What the trainer minimised, after each iteration."), training_plot(history))


def overview(model: Model) -> Html:
    """For a notebook, where all but the transitions start folded."""
    pieces = {"Transitions": transitions, "Strongest features": strongest_features, "Training curve": training_curve}
    folds = (
        element("details", element("summary", title), draw(model), open=draw is transitions and "open")
        for title, draw in pieces.items()
    )
    return notebook_cell(facts(model), *folds)
