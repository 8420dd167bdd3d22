"""Runs the benchmarks, and prints their tables in Markdown."""

import os
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

from benchmarks import (
    command_line,
    defaults,
    growth,
    hmm,
    inference,
    latent,
    networks,
    queries,
    scaling,
    sweep,
    tagging,
    topologies,
    torch_layers,
    trainers,
    training,
)
from benchmarks.page import record

SUITES = {
    "l2": training.l2,
    "elastic-net": training.elastic_net,
    "sweep": sweep.sweep,
    "capped": training.capped,
    "online": training.online,
    "predict": tagging.batches,
    "file-size": tagging.file_size,
    "short-calls": tagging.short_calls,
    "command-line": command_line.train,
    "tag-command": command_line.tag,
    "growth": growth.growth,
    "instruction-sets": growth.instruction_sets,
    "cold-start": command_line.cold_start,
    "defaults": defaults.defaults,
    "gradients": topologies.gradients,
    "accuracy": topologies.accuracy,
    "factorial": topologies.factorial,
    "passes": trainers.passes,
    "trainer-defaults": trainers.defaults_of_trainers,
    "induction": trainers.induction,
    "tuning": trainers.tuning,
    "series": trainers.series,
    "n-best": queries.n_best,
    "rules": queries.rules,
    "hmm": hmm.hmm,
    "uai": inference.uai,
    "loopy": inference.loopy,
    "segments": inference.segments,
    "networks": networks.networks,
    "latent": latent.latent_models,
    "out-of-core": scaling.out_of_core,
    "cluster": scaling.cluster,
    "torch": torch_layers.torch_layers,
}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--rounds", type=int, default=3, help="how many times each contest is run")
    parser.add_argument("--crf-learn", type=Path, help="CRF++'s crf_learn, with crf_test beside it")
    parser.add_argument("--wapiti", type=Path, help="the wapiti program")
    parser.add_argument("--more-networks", type=Path, help="a folder of larger BIF files")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    options = parser.parse_args()
    if not os.environ.get("CRFKIT_DATA"):
        parser.error("set CRFKIT_DATA to the folder of public corpora")
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    for name in ("crf_learn", "wapiti"):
        if getattr(options, name) and not getattr(options, name).is_file():
            print(f"Skipping {name}: there is no program at {getattr(options, name)}.")
            setattr(options, name, None)
    for name in options.suites or SUITES:
        run = partial(SUITES[name], options)
        if options.write:
            record(name, run)
        else:
            run()


if __name__ == "__main__":
    main()
