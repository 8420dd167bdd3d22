"""What `crfkit query` is asked, and what it answers."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from crfkit.display.bars import bar_lines, one_line
from crfkit.errors import DataError
from crfkit.networks import Network
from crfkit.networks.independence import spell_path
from crfkit.networks.names import Name, Names, listed


class Answer(NamedTuple):
    data: dict[str, Any]
    lines: Iterable[str]

    def show(self, as_json: bool) -> None:
        print(json.dumps(self.data, indent=2, allow_nan=False) if as_json else "\n".join(self.lines))


def parse_variables(net: Network, texts: Sequence[str]) -> list[Name]:
    """Each text is a name, or several parted by commas."""
    known = Names(net.variables, "", "")
    return net.named([name for text in texts for name in (text.split(",") if known.find(text) is None else [text])])


def _finding(states: Sequence[Name], text: str) -> Any:
    if ":" in text and Names(states, "", "").find(text) is None:
        try:
            return list(map(float, text.split(":")))
        except ValueError:
            pass
    return text


def parse_findings(net: Network, texts: Sequence[str], given: dict[Name, Any], *, need_states: bool) -> dict[Name, Any]:
    """Added to those `given`. Names and states may themselves hold "="."""
    known, states, given = Names(net.variables, "", ""), net.states, dict(given)
    for text in texts:
        cuts = [at for at, character in enumerate(text) if character == "="] + [len(text)]
        cut = next((at for at in cuts if known.find(text[:at]) is not None), cuts[0])
        (variable,) = net.named([text[:cut]])
        if variable in given:
            raise DataError(f"there are two findings for {variable}")
        if cut == len(text) and need_states:
            raise DataError(f"write {variable}=STATE, with one of {listed(states[variable])}; to ask about it, use -t")
        given[variable] = _finding(states[variable], text[cut + 1 :]) if cut < len(text) else None
    return given


def _spelt(log_probability: float) -> str:
    """Also where the probability is too small for a float."""
    return f"{math.exp(log_probability):.4g}" if abs(log_probability) < 700 else f"exp({log_probability:.6g})"


def posteriors(net: Network, given: dict[Name, Any], targets: list[Name] | None) -> Answer:
    found = net.marginals(given, targets)
    log_probability = net.log_probability(given) if given else 0.0
    ending = [f"\nProbability of the findings: {_spelt(log_probability)}"] if given else []
    return Answer(
        {"marginals": found, "log_probability_of_evidence": log_probability}, [*bar_lines(found, given), *ending]
    )


def explanation(net: Network, given: dict[Name, Any], targets: list[Name] | None) -> Answer:
    found = net.marginal_map(targets, given) if targets else net.most_probable(given)
    lines = [one_line(f"{name} = {state}") + " (given)" * (name in given) for name, state in found.states.items()]
    return Answer(
        found._asdict(),
        [*lines, f"\nProbability{' given the findings' * bool(given)}: {_spelt(found.log_probability)}"],
    )


def independence(net: Network, left: list[Name], right: list[Name], *, given: dict[Name, Any]) -> Answer:
    if any(isinstance(finding, list) for finding in given.values()):
        raise DataError("a question of independence takes no soft findings")
    net.numbered({name: state for name, state in given.items() if state is not None})
    path = net.open_path(left, right, list(given))
    verdict = f"{listed(left)} and {listed(right)} are {'dependent' if path else 'independent'}"
    lines = [verdict + f" given {listed(given)}" * bool(given)]
    lines += [f"Open path: {spell_path(net.graph, path)}"] if path else []
    return Answer({"independent": not path, "given": list(given), "open_path": path}, map(one_line, lines))
