"""The inference core, on reference problems and beside its peers."""

import time
from argparse import Namespace
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from crfkit import FactorGraph, Graph, SemiMarkovCRF


def uai(options: Namespace) -> None:
    def rows():
        for path in sorted(corpora.data_path("uai2014").glob("*.uai")):
            graph, evidence, reference = corpora.uai_problem(path.stem)
            cells = []
            for method in ("auto", "bp"):
                began = time.perf_counter()
                result = graph.marginals(evidence, method=method)
                seconds = time.perf_counter() - began
                errors = np.abs(np.concatenate(result.variables) - np.concatenate(reference))
                if method == "auto":
                    cells += [duration(seconds), f"{errors.max():.0e}"] if result.exact else ["over 4 GB", ""]
                else:
                    cells += [
                        duration(seconds),
                        f"{errors.mean():.3f}",
                        f"{errors.max():.3f}",
                        "yes" if result.converged else "no",
                    ]
            yield path.stem, *cells

    for n_states in (2, 3, 5, 11):
        warm = FactorGraph([n_states] * 3)
        warm.add_factors([[0, 1], [1, 2], [2, 0]], np.ones((n_states, n_states)))
        warm.marginals(), warm.marginals(method="bp")
    print_table(
        "UAI 2014 marginals", ("Problem", "Exact", "Largest error", "BP", "Mean error", "Largest", "Converged"), rows()
    )


def _pgmax_marginals(unary, pairs, tables, n_iterations):
    import jax
    import jax.extend.backend

    # PGMax 0.6 asks for the platform where newer versions of JAX no longer keep it.
    jax.lib.xla_bridge = jax.extend.backend
    from pgmax import fgraph, fgroup, infer, vgroup

    variables = vgroup.NDVarArray(num_states=unary.shape[1], shape=(len(unary),))
    graph, listed = fgraph.FactorGraph(variables), variables[:]
    scopes = [[listed[left], listed[right]] for left, right in pairs]
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=scopes, log_potential_matrix=tables))
    bp = infer.build_inferer(graph.bp_state, backend="bp")
    start = bp.init(evidence_updates={variables: unary})

    @jax.jit
    def run(arrays):
        beliefs = bp.get_beliefs(bp.run(arrays, num_iters=n_iterations, damping=0.5, temperature=1.0))
        return infer.get_marginals(beliefs)[variables]

    run(start)
    return lambda: np.asarray(run(start))


def loopy(options: Namespace) -> None:
    if not find_spec("pgmax"):
        print("\nLoopy belief propagation: skipped, because pgmax is not installed.")
        return

    def row(n_states):
        random, pairs = np.random.default_rng(0), Graph.grid(np.zeros((100, 100))).edges
        unary, tables = random.normal(size=(10_000, n_states)), random.normal(0, 0.5, (len(pairs), n_states, n_states))
        graph = FactorGraph([n_states] * len(unary))
        graph.add_factors(np.arange(len(unary))[:, None], unary, log=True)
        graph.add_factors(pairs, tables, log=True)
        ours = partial(graph.marginals, method="bp", max_iter=100, tol=0, damping=0.5)
        seconds, ratios, (theirs, found) = race(
            _pgmax_marginals(unary, pairs, tables, 100), ours, rounds=2 * options.rounds + 1
        )
        return (
            n_states,
            duration(seconds[0]),
            f"{duration(seconds[1])}, **{ratios[1]:.1f}×**",
            f"{np.abs(theirs - found.variables).max():.0e}",
        )

    print_table(
        "100 iterations of BP on a 100 × 100 grid", ("States", "PGMax", "Ours", "Largest difference"), map(row, (2, 8))
    )


def segments(options: Namespace) -> None:
    if not (find_spec("torch_struct") and find_spec("flash_semicrf")):
        print("\nSemi-Markov marginals: skipped, because torch-struct or flash-semicrf is not installed.")
        return
    import flash_semicrf
    import torch
    import torch_struct

    def row(n_sequences, length, n_labels, longest=8):
        random = np.random.default_rng(0)
        X = random.normal(size=(n_sequences, length, n_labels))
        y = np.arange(n_sequences * length).reshape(n_sequences, length) // 2 % n_labels
        model = SemiMarkovCRF(max_length=longest, max_iter=3).fit(X, y)
        head = flash_semicrf.UncertaintySemiMarkovCRFHead(n_labels, longest)
        scores, lengths = torch.tensor(X, dtype=torch.float32), torch.full((n_sequences,), length)
        peers = {"flash-semicrf": partial(head.compute_position_marginals, scores, lengths)}
        if length * (n_labels * longest) ** 3 * n_sequences < 1e8:
            edges = torch.randn(n_sequences, length, longest + 1, n_labels, n_labels)
            peers["torch-struct"] = lambda: torch_struct.SemiMarkovCRF(edges).marginals
        races = {
            name: race(peer, partial(model.predict_marginals, X), rounds=options.rounds) for name, peer in peers.items()
        }
        name, (seconds, ratios, _) = min(races.items(), key=lambda pair: pair[1].seconds[0])
        return (
            f"{n_sequences} × {length}",
            n_labels,
            name,
            duration(seconds[0]),
            f"{duration(seconds[1])}, **{ratios[1]:.1f}×**",
        )

    rows = (row(*shape) for shape in ((16, 32, 4), (32, 128, 12), (4, 1000, 24)))
    print_table(
        "Semi-Markov marginals, length 8", ("Sequences × tokens", "Labels", "Quicker peer", "Its time", "Ours"), rows
    )
