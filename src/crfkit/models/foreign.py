"""Chain models from and to the plain data of other tools' files."""

from typing import Any

import numpy as np

from crfkit.features.encoder import Encoder
from crfkit.features.template import Template
from crfkit.formats.crfsuite_model import write_crfsuite_model
from crfkit.formats.foreign import Entries, ForeignModel, require
from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath
from crfkit.models.chain import ChainModel, checked_links, model_of
from crfkit.models.storage import MAX_WEIGHT
from crfkit.runtime.jit import Array
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.support import Support


def _table(entries: Entries, n_rows: int, n_states: int) -> tuple[Support, Array]:
    require(
        (entries.rows < n_rows).all() and (entries.states < n_states).all(), "a weight belongs to no label or attribute"
    )
    require((np.abs(entries.weights) < MAX_WEIGHT).all(), "a weight is not a finite number")
    keys, weights = entries.rows * n_states + entries.states, entries.weights
    if not (keys[1:] > keys[:-1]).all():
        keys, inverse = np.unique(keys, return_inverse=True)
        weights = np.bincount(inverse, weights)
    return Support.of_pairs(keys // n_states, keys % n_states, n_rows), weights


def _with_plain_transitions(foreign: ForeignModel, template: Template) -> ForeignModel:
    """In the file, they are the edge weights of an attribute that every token has."""
    edges, parts, moved = foreign.edges, [foreign.transitions], np.zeros(len(foreign.edges.rows), bool)
    for name in template.transition_names:
        chosen = foreign.attributes.start_with(name, whole=True)[edges.rows]
        parts.append(Entries(*np.divmod(edges.states[chosen], len(foreign.labels)), edges.weights[chosen]))
        moved |= chosen
    transitions = Entries(*map(np.concatenate, zip(*parts, strict=True)))
    return foreign._replace(edges=Entries(*(part[~moved] for part in edges)), transitions=transitions)


def from_foreign(foreign: ForeignModel, n_jobs: int | None) -> ChainModel:
    n, names, encoder = len(foreign.labels), foreign.attributes, Encoder("items", tuples_are_names=True)
    allowed = checked_links(foreign.labels, None)
    if foreign.template:
        template = Template(foreign.template, dialect=foreign.tool.lower())
        foreign = _with_plain_transitions(foreign, template)
        encoder = Encoder("tokens", max(template.columns, default=0) + 1, template=template, ignores_extra_columns=True)
    nodes, edges, links = (
        _table(foreign.nodes, names.size, n),
        _table(foreign.edges, names.size, n * n),
        _table(foreign.transitions, n, n),
    )
    link_support = links[0]._replace(offsets=np.pad(links[0].offsets, (0, 2), "edge"))
    layout = ChainLayout(n, nodes[0], edges[0], link_support, allowed)
    weights = np.concatenate([nodes[1], edges[1], links[1]])
    model = ChainModel(
        tuple(foreign.labels), encoder, names, layout, weights, None, {"imported_from": foreign.tool}, n_jobs
    )
    return model if foreign.tool == "CRFsuite" else model.without_zeros()


def to_crfsuite(model: ChainModel) -> bytes:
    layout, n = model.layout, len(model.labels)
    obstacles = {
        "a template (train on dicts or attribute lists)": model.encoder.template is not None,
        "derived or standardised features": bool(
            model.encoder.derivations or model.encoder.series or model.encoder.observer
        ),
        "local normalisation": layout.is_local,
        "weights that vote": model.voters is not None,
        "edge features": layout.edges.size > 0,
        "start and end weights (train with boundary_weights=False)": layout.links.offsets[n] < layout.links.size,
        "span constraints (train with span_constraints=False)": not layout.allowed.all(),
    }
    nodes, _, links = (
        Entries(table.attributes, table.states, weights)
        for table, weights in zip(layout.tables, layout.split(model.weights), strict=True)
    )
    try:
        require(not any(obstacles.values()), f"it has {'; '.join(name for name, found in obstacles.items() if found)}")
        return write_crfsuite_model(
            ForeignModel("CRFsuite", list(map(str, model.labels)), model.attribute_names, nodes, transitions=links)
        )
    except ValueError as error:
        raise ValueError(f"CRFsuite's format cannot hold this model: {error}") from None


def export_crfsuite(model: Any, path: FilePath) -> None:
    """Write a model, or a fitted estimator, in CRFsuite's format. One that it cannot hold is refused."""
    write_atomically(path, to_crfsuite(model_of(model)))
