"""Networks and evidence from files."""

from crfkit.errors import DataError
from crfkit.formats.network_files import read_observations, read_tables, write_observations
from crfkit.formats.text import FilePath, display_name
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.markov import MarkovNetwork
from crfkit.networks.names import Name
from crfkit.networks.network import Network


def read_network(path: FilePath, *, encoding: str = "utf-8") -> BayesianNetwork | MarkovNetwork:
    """BIF or UAI, told apart by their content. UAI has no names, so its variables and states are integers."""
    is_directed, states, scopes, tables = read_tables(path, encoding)
    try:
        if not is_directed:
            return MarkovNetwork(scopes, states, tables)
        children = [scope[-1] for scope in scopes]
        parents = {scope[-1]: scope[:-1] for scope in scopes}
        return BayesianNetwork(parents, states, dict(zip(children, tables, strict=True)))
    except DataError as error:
        raise DataError(f"{display_name(path)}: {error}") from None


def read_evidence(path: FilePath, network: Network, *, encoding: str = "utf-8") -> dict[Name, Name]:
    """A UAI evidence file, which numbers the network's variables and states from 0."""
    states, evidence = network.states, {}
    for number, state in read_observations(path, encoding).items():
        if number >= len(states) or state >= len(states[network.variables[number]]):
            raise DataError(f"{display_name(path)}: the network has no variable {number} with a state {state}")
        evidence[network.variables[number]] = states[network.variables[number]][state]
    return evidence


def write_evidence(path: FilePath, network: Network, evidence: dict[Name, Name]) -> None:
    """Hard evidence, as a UAI evidence file."""
    write_observations(path, network.numbered(evidence))
