"""The PyTorch layers on the CPU, beside pytorch-crf."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from benchmarks.timing import duration, print_table, race

# Sequences, tokens and labels.
_SIZES = [
    (32, 128, 9),
    (32, 128, 45),
    (32, 128, 2),
    (32, 128, 200),
    (1, 16, 9),
    (1, 128, 9),
    (1, 128, 45),
    (32, 16, 9),
    (256, 32, 17),
    (8, 1024, 9),
]


def _contest(size: tuple[int, int, int], rounds: int) -> list[str]:
    import torch
    import torchcrf

    from crfkit.torch import CRF, SemiMarkovCRF

    torch.manual_seed(0)
    peer, ours = torchcrf.CRF(size[2], batch_first=True), CRF(size[2], batch_first=True)
    ours.load_state_dict(peer.state_dict())
    emissions, tags = torch.randn(size, requires_grad=True), torch.randint(size[2], size[:2])
    mask = torch.ones(size[:2], dtype=torch.bool)

    def learn(layer):
        return torch.autograd.grad(layer(emissions, tags, mask), [emissions, *layer.parameters()])[0]

    @torch.no_grad()
    def decode(layer):
        return layer.decode(emissions, mask)

    def repeat(run: Callable, layer):
        """One short call would be timed mostly on refilling the processor's caches after its rival."""
        return [run(layer) for _ in range(repeats)][-1]

    repeats, cells, answers = max(1, min(10, 1_000_000 // emissions.numel())), [], []
    for run in (learn, decode):
        seconds, ratios, results = race(partial(repeat, run, peer), partial(repeat, run, ours), rounds=rounds)
        cells += [duration(seconds[0] / repeats), f"{duration(seconds[1] / repeats)}, **{ratios[1]:.1f}×**"]
        answers.append(results)
    semi_markov = partial(repeat, learn, SemiMarkovCRF(size[2], 8, batch_first=True))
    cells.append(duration(race(lambda: None, semi_markov, rounds=rounds).seconds[1] / repeats))
    same_paths = sum(theirs == found for theirs, found in zip(*answers[1], strict=True))
    return [*cells, f"{(answers[0][0] - answers[0][1]).abs().max():.0e}", f"{same_paths} of {size[0]}"]


def torch_layers(options: Namespace) -> None:
    # Importing PyTorch takes seconds, which the other suites need not wait for.
    import torch

    headings = [
        "Batch",
        "Length",
        "Labels",
        "Loss and backward: pytorch-crf",
        "crfkit",
        "Decode: pytorch-crf",
        "crfkit",
    ]
    headings += ["Semi-Markov loss and backward", "Largest difference in gradient", "Same paths"]
    # The last is PyTorch's own choice, which therefore stays.
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        rows = ([*size, *_contest(size, options.rounds)] for size in _SIZES)
        print_table(f"PyTorch layers, threads: {threads}", headings, rows)
