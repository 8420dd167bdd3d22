"""All marginals of Bayesian networks under random evidence, beside pyAgrum and pgmpy, each on one thread."""

import copy
from argparse import Namespace
from importlib.util import find_spec
from itertools import chain
from statistics import geometric_mean

import numpy as np

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from crfkit.networks import BayesianNetwork, read_network

OBSERVED_SHARE = 0.1


def random_evidence(net, count):
    """Each set observes another tenth of the variables, in states sampled from the network."""
    random, samples = np.random.default_rng(0), net.sample(count)
    size = max(1, round(OBSERVED_SHARE * len(net.variables)))
    chosen = (random.choice(len(net.variables), size, replace=False) for _ in range(count))
    return [{net.variables[v]: samples[net.variables[v]][k] for v in each} for k, each in enumerate(chosen)]


def random_network(n_variables, reach, seed=0):
    """Each variable has 2 to 4 states, and up to three parents among the `reach` before it."""
    random = np.random.default_rng(seed)
    sizes = {f"v{v}": int(random.integers(2, 5)) for v in range(n_variables)}
    parents, tables = {}, {}
    for v, name in enumerate(sizes):
        near = range(max(0, v - reach), v)
        parents[name] = [f"v{u}" for u in random.permutation(near)[: random.integers(4)]]
        tables[name] = random.dirichlet(np.ones(sizes[name]), [sizes[each] for each in parents[name]])
    return BayesianNetwork(parents, sizes, tables)


def to_pyagrum(net):
    """Built directly, because its BIF reader refuses some state names and rounds to single precision."""
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    peer = pyagrum.BayesNet()
    for name, states in net.states.items():
        peer.add(pyagrum.LabelizedVariable(name, "", list(map(str, states))))
    for name in net.variables:
        for parent in reversed(net.parents(name)):
            peer.addArc(parent, name)
        peer.cpt(name).fillWith(net.table(name).values.ravel().tolist())
    return peer


def _posteriors(engine, evidence, names):
    engine.setEvidence({name: str(state) for name, state in evidence.items()})
    engine.makeInference()
    return [engine.posterior(name) for name in names]


def largest_difference(net, peer, cases):
    import pyagrum

    engine = pyagrum.LazyPropagation(peer)
    return max(
        np.abs(theirs.toarray() - list(ours.values())).max()
        for case in cases
        for theirs, ours in zip(_posteriors(engine, case, net.variables), net.marginals(case).values(), strict=True)
    )


def _first_queries(net, cases):
    """A copy has nothing compiled: no layout of its tables, no order of elimination and no tree."""
    return [copy.copy(net).marginals(case) for case in cases]


def _beside_pyagrum(net, cases, rounds):
    import pyagrum

    peer = to_pyagrum(net)
    first = race(
        lambda: [len(_posteriors(pyagrum.LazyPropagation(peer), case, net.variables)) for case in cases],
        lambda: _first_queries(net, cases),
        rounds=rounds,
    )
    _posteriors(engine := pyagrum.LazyPropagation(peer), cases[-1], net.variables)
    again = race(
        lambda: [len(_posteriors(engine, case, net.variables)) for case in cases],
        lambda: [net.marginals(case) for case in cases],
        rounds=rounds,
    )
    return [first, again], largest_difference(net, peer, cases)


def _beside_pgmpy(path, net, cases):
    """By variable elimination, a variable at a time. Its junction tree is slower, or runs out of memory."""
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    model = BIFReader(path).get_model()

    def theirs():
        engine = VariableElimination(model)
        asked = ((case, name) for case in cases for name in net.variables if name not in case)
        return [engine.query([name], case, show_progress=False) for case, name in asked]

    return race(theirs, lambda: _first_queries(net, cases), rounds=1)


def _rows(networks, n_cases, rounds, with_pgmpy):
    ratios = []
    for name, net, path in networks:
        cases = random_evidence(net, n_cases)
        races, difference = _beside_pyagrum(net, cases, rounds)
        cells = [f"{duration(each.seconds[1] / n_cases)}, **{each.ratios[1]:.1f}×**" for each in races]
        if with_pgmpy:
            races.append(_beside_pgmpy(path, net, cases[:2]))
            cells.append(f"**{races[-1].ratios[1]:.0f}×**")
        ratios.append([each.ratios[1] for each in races])
        yield name, len(net.variables), duration(races[0].seconds[0] / n_cases), *cells, f"{difference:.0e}"
    yield "Geometric mean", "", "", *(f"**{geometric_mean(each):.1f}×**" for each in zip(*ratios, strict=True)), ""


def _files(folder):
    paths = sorted(folder.glob("*.bif"), key=lambda path: path.stat().st_size)
    return ((path.stem, read_network(path), path) for path in paths)


def networks(options: Namespace) -> None:
    if not find_spec("pyagrum"):
        print("\nBayesian networks: skipped, because pyAgrum is not installed.")
        return
    headings, with_pgmpy = ["Network", "Variables", "pyAgrum", "First query", "Repeated"], bool(find_spec("pgmpy"))
    print_table(
        "All marginals of Bayesian networks",
        [*headings, *["Beside pgmpy"] * with_pgmpy, "Largest difference"],
        _rows(_files(corpora.data_path("bnlearn")), 10, options.rounds, with_pgmpy),
    )
    shapes = ((1000, 18), (2000, 15), (4000, 10))
    larger = chain(
        _files(options.more_networks) if options.more_networks else (),
        ((f"random, reach {reach}", random_network(n, reach), None) for n, reach in shapes),
    )
    print_table("Larger networks", [*headings, "Largest difference"], _rows(larger, 5, 1, False))
