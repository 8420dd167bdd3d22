"""A model's contents, as `Tagger.info` and `Tagger.dump` give them."""

from dataclasses import dataclass, replace
from typing import Any

from crfkit.formats.crfsuite_model import describe_header
from crfkit.models.chain import ChainModel


@dataclass
class ParsedDump:
    """Ids and the header's values are strings, and weights have six decimals."""

    header: dict[str, str]
    labels: dict[Any, str]
    attributes: dict[Any, str]
    transitions: dict[tuple[Any, Any], float]
    state_features: dict[tuple[str, Any], float]

    @staticmethod
    def of(model: ChainModel, content: bytes) -> "ParsedDump":
        names = (model.labels, model.attribute_names.strings())
        labels, attributes = ({name: str(number) for number, name in enumerate(part)} for part in names)
        rounded = replace(model, weights=model.weights.astype(float).round(6))
        return ParsedDump(
            describe_header(content), labels, attributes, rounded.transition_features_, rounded.state_features_
        )

    def text(self) -> str:
        sections = {
            "FILEHEADER": [f"{key}: {value}" for key, value in self.header.items()],
            "LABELS": [f"{number:>5}: {name}" for name, number in self.labels.items()],
            "ATTRIBUTES": [f"{number:>5}: {name}" for name, number in self.attributes.items()],
            "TRANSITIONS": [f"(1) {a} --> {b}: {weight:f}" for (a, b), weight in self.transitions.items()],
            "STATE_FEATURES": [f"(0) {a} --> {b}: {weight:f}" for (a, b), weight in self.state_features.items()],
        }
        return "".join(
            f"{title} = {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n\n" for title, lines in sections.items()
        )
