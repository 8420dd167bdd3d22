"""The options of `crfkit query`."""

from typing import Annotated

import typer

from crfkit.cli.options import AsJson, Encoding


def query(
    network: Annotated[str, typer.Argument(help="A BIF or UAI file, or - for standard input.", show_default=False)],
    findings: Annotated[
        list[str] | None,
        typer.Argument(help="As smoke=yes, or with a likelihood for each state, xray=0.8:0.2.", show_default=False),
    ] = None,
    targets: Annotated[
        list[str] | None, typer.Option("--target", "-t", help="A variable to ask about.", show_default="all")
    ] = None,
    evidence: Annotated[str | None, typer.Option(help="A UAI evidence file, with more findings.")] = None,
    most_probable: Annotated[
        bool, typer.Option("--most-probable", "--mpe", help="Give the best joint state of the targets.")
    ] = False,
    independent: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Say whether they are independent given the findings, which need no states."),
    ] = None,
    draw: Annotated[str | None, typer.Option(help="Also draw the posteriors: a .svg, .png, .pdf or .dot file.")] = None,
    max_memory: Annotated[float, typer.Option(min=0, help="The most bytes that an exact answer may take.")] = 4e9,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Ask a Bayesian or Markov network for posteriors, an explanation, or what is independent."""
    if independent and (targets or most_probable or draw):
        raise typer.BadParameter("--independent cannot be used with --target, --most-probable or --draw")
    from crfkit.cli import query_answers as answers
    from crfkit.formats.output import check_output
    from crfkit.networks import read_evidence, read_network

    if draw:
        check_output(draw, network, evidence)
    net = read_network(network, encoding=encoding)
    net.max_memory = max_memory
    from_file = read_evidence(evidence, net, encoding=encoding) if evidence else {}
    given = answers.parse_findings(net, findings or [], from_file, need_states=not independent)
    asked = answers.parse_variables(net, targets) if targets else None
    if independent:
        answer = answers.independence(net, *(answers.parse_variables(net, [side]) for side in independent), given=given)
    else:
        answer = (answers.explanation if most_probable else answers.posteriors)(net, given, asked)
    if draw:
        net.draw(given).save(draw)
    answer.show(as_json)
