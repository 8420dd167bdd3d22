"""The CRFs on trees and graphs, as scikit-learn estimators. Each takes the parameters of `ChainCRF` too."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from crfkit.estimators.base import BaseCRF
from crfkit.features.chain_wirings import SkipWiring
from crfkit.models.drafts import Drafter
from crfkit.models.graph import InferenceStatus
from crfkit.models.graph_drafts import draft_factorial, draft_graph, draft_skip_chain, draft_tree


@dataclass(eq=False, repr=False, kw_only=True)
class TreeCRF(BaseCRF):
    """A CRF on forests. An example is a `Tree`, or a tuple of a sequence and each token's parent.

    `edge_features` and B lines let a token's features score the edge from its parent. Roots get the start weights,
    and leaves the end weights.
    """

    _KIND: ClassVar[str] = "tree"

    boundary_weights: bool = True

    def _drafter(self) -> Drafter:
        return draft_tree


@dataclass(eq=False, repr=False, kw_only=True)
class _LoopyCRF(BaseCRF):
    inference: str = "auto"

    def inference_status(self, X: Any) -> list[InferenceStatus]:
        """For each example, whether its answers are exact, and whether its marginals converged."""
        return self._fitted.inference_status(X)


@dataclass(eq=False, repr=False, kw_only=True)
class GraphCRF(_LoopyCRF):
    """A CRF on any graph. An example is a `Graph`, or a tuple of a sequence of nodes and their edges.

    Parameters
    ----------
    symmetric : bool
        Whether the edges (a, b) and (b, a) mean the same.
    inference : "auto", "exact" or "bp"
        By default an example gets a junction tree if that is cheap, and otherwise loopy belief propagation.
    """

    _KIND: ClassVar[str] = "graph"

    symmetric: bool = False

    def _drafter(self) -> Drafter:
        return partial(draft_graph, symmetric=self.symmetric, inference=self.inference)


@dataclass(eq=False, repr=False, kw_only=True)
class SkipChainCRF(_LoopyCRF):
    """A chain for each sentence of a document, with edges between its similar tokens.

    An example is a list of sentences, or a single sequence. Its labels have the same shape.

    Parameters
    ----------
    link_key : function, optional
        From a token to a key, or None. Tokens with equal keys are linked. By default, the word if it is capitalised.
    max_skips : int
        How many of the tokens before it with the same key each token is linked to.
    skip_features : bool
        Let the features of both ends score a link.
    word_key : str
        Where dicts hold their token's word.
    inference : str
        As in `GraphCRF`.
    """

    _KIND: ClassVar[str] = "skip-chain"

    link_key: Callable[[Any], Hashable] | None = None
    max_skips: int = SkipWiring.max_skips
    skip_features: bool = SkipWiring.skip_features
    word_key: str = "word"
    boundary_weights: bool = True
    span_constraints: bool = True

    def _drafter(self) -> Drafter:
        own = "link_key", "max_skips", "skip_features", "word_key", "inference"
        return partial(draft_skip_chain, **{name: getattr(self, name) for name in own})


@dataclass(eq=False, repr=False, kw_only=True)
class FactorialCRF(_LoopyCRF):
    """Several chains, joined at each token. A token's label is a tuple, with an entry for each chain.

    `inference` is as in `GraphCRF`. `classes_`, `span_scheme_`, and each token's marginals have an entry per chain.
    """

    boundary_weights: bool = True
    span_constraints: bool = True

    def _drafter(self) -> Drafter:
        return partial(draft_factorial, inference=self.inference)
