"""The text models of CRF++: a header, labels, templates, attributes and weights, with blank lines between."""

import numpy as np

from crfkit.formats.foreign import ForeignModel, from_blocks, require
from crfkit.runtime.names import Names


def read_crfpp_model(content: bytes, encoding: str) -> ForeignModel:
    newline = b"\r\n" if content[: content.find(b"\n")].endswith(b"\r") else b"\n"
    require(not content.partition(newline)[0].endswith(b" "), "its lines have gained blanks at their ends")
    sections = content.split(newline * 2, 4)
    require(len(sections) == 5, "it does not have the five sections of a CRF++ text model")
    header, labels, template, attributes = (
        section.decode(encoding).split(newline.decode()) for section in sections[:4]
    )
    settings = {key: value for key, _, value in (line.partition(": ") for line in header)}
    weights = np.array(sections[4].split(), np.float64)
    require(len(weights) == int(settings["maxid"]) and content.endswith(b"\n"), "it is truncated")
    # crf_test reads the binary model, which holds single precision.
    weights = weights.astype(np.float32) * np.float64(settings["cost-factor"])

    rows = [line.partition(" ") for line in attributes]
    names, starts = Names.of([name for _, _, name in rows]), np.array([int(start) for start, _, _ in rows], np.int64)
    on_nodes, indexes = names.start_with("U"), np.flatnonzero(weights)
    nodes, edges = from_blocks(len(labels), starts, on_nodes, ~on_nodes, indexes, weights[indexes])
    return ForeignModel("CRF++", labels, names, nodes, edges, template="\n".join(template))
