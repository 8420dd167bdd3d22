"""The arguments and options that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(help="A model file.", show_default=False)]
Labelled = Annotated[str, typer.Argument(help="A labelled file, or - for standard input.", show_default=False)]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        help="A column number from 0, or a name: XPOS, a CSV heading, a JSON key. A factorial model takes several: 1,2."
    ),
]
Format = Annotated[
    str, typer.Option("--format", help="columns, conllu, csv, series, json, xml, crfsuite, svm-hmm or text.")
]
IdColumn = Annotated[str | None, typer.Option(help="The heading of the sentence ids in a CSV or TSV file.")]
Output = Annotated[str, typer.Option("--output", "-o", help="Where to write it.", show_default=False)]
Encoding = Annotated[str, typer.Option(help="The encoding of the text files.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", "-j", help="Threads.", show_default="all cores")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler, whose workers read the files.")]
