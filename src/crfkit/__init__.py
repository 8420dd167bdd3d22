"""Fast conditional random fields for labelling sequences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crfkit.errors import DataError as DataError
    from crfkit.errors import ModelFileError as ModelFileError
    from crfkit.estimators.chain import MEMM as MEMM
    from crfkit.estimators.chain import ChainCRF as ChainCRF
    from crfkit.estimators.chain import MaxEnt as MaxEnt
    from crfkit.estimators.chain import SemiMarkovCRF as SemiMarkovCRF
    from crfkit.estimators.generative import HMM as HMM
    from crfkit.estimators.generative import NaiveBayes as NaiveBayes
    from crfkit.estimators.graph import FactorialCRF as FactorialCRF
    from crfkit.estimators.graph import GraphCRF as GraphCRF
    from crfkit.estimators.graph import SkipChainCRF as SkipChainCRF
    from crfkit.estimators.graph import TreeCRF as TreeCRF
    from crfkit.estimators.staged import BoostedCRF as BoostedCRF
    from crfkit.estimators.staged import InducedCRF as InducedCRF
    from crfkit.estimators.staged import LogOpinionPool as LogOpinionPool
    from crfkit.features.parts import Files as Files
    from crfkit.features.series import NumericFeatures as NumericFeatures
    from crfkit.features.template import Template as Template
    from crfkit.formats.corpus import read_corpus as read_corpus
    from crfkit.formats.graphs import Graph as Graph
    from crfkit.formats.graphs import Tree as Tree
    from crfkit.inference.factor_graph import FactorGraph as FactorGraph
    from crfkit.labels.rules import at_least_one as at_least_one
    from crfkit.labels.rules import at_most_one as at_most_one
    from crfkit.metrics.evaluation import evaluate as evaluate
    from crfkit.models.constraints import Constraints as Constraints
    from crfkit.models.foreign import export_crfsuite as export_crfsuite
    from crfkit.models.loading import load as load
    from crfkit.models.spans import Span as Span
    from crfkit.models.standalone import export_standalone as export_standalone

__version__ = "0.1.0"

# Imported on first use: scikit-learn and Numba each take over a second.
_HOMES = {
    "BoostedCRF": "estimators.staged",
    "ChainCRF": "estimators.chain",
    "Constraints": "models.constraints",
    "DataError": "errors",
    "FactorGraph": "inference.factor_graph",
    "FactorialCRF": "estimators.graph",
    "Files": "features.parts",
    "Graph": "formats.graphs",
    "GraphCRF": "estimators.graph",
    "HMM": "estimators.generative",
    "InducedCRF": "estimators.staged",
    "LogOpinionPool": "estimators.staged",
    "MEMM": "estimators.chain",
    "MaxEnt": "estimators.chain",
    "ModelFileError": "errors",
    "NaiveBayes": "estimators.generative",
    "NumericFeatures": "features.series",
    "SemiMarkovCRF": "estimators.chain",
    "SkipChainCRF": "estimators.graph",
    "Span": "models.spans",
    "Template": "features.template",
    "Tree": "formats.graphs",
    "TreeCRF": "estimators.graph",
    "at_least_one": "labels.rules",
    "at_most_one": "labels.rules",
    "evaluate": "metrics.evaluation",
    "export_crfsuite": "models.foreign",
    "export_standalone": "models.standalone",
    "load": "models.loading",
    "read_corpus": "formats.corpus",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crfkit' has no attribute {name!r}")
    return getattr(import_module(f"crfkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
