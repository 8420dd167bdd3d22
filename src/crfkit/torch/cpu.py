"""The operators on the CPU: tensors become arrays, and threads share out the sequences."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from crfkit.inference.lattice import EdgeScores, Lattice, new_lattice
from crfkit.inference.n_best import Ranking
from crfkit.inference.segments import SegmentLattice, new_segment_lattice
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import balanced_ranges, offsets_of, require_memory
from crfkit.runtime.simd import lanes_for, stride_for
from crfkit.torch.chain_kernels import chain_best, chain_n_best, chain_slopes
from crfkit.torch.padded import LENGTHS, SEGMENTS, Best, Padded, Slopes
from crfkit.torch.segment_kernels import segment_best, segment_slopes

# About a millisecond's work, in passes x tokens x labels x labels. For less, a thread costs what it saves.
CELLS_PER_THREAD = 25_000_000

_NO_TAGS = np.zeros((0, 0), np.int64)


class _Job:
    """The arguments of one call."""

    def __init__(self, scores: Tensor, links: Tensor, mask: Tensor | None) -> None:
        self.has_segments = scores.dim() == 4
        given = np.ascontiguousarray(scores.numpy(force=True))
        self.scores = given if self.has_segments else given[:, :, None]
        self.size, self.length, _, self.n_labels = self.scores.shape
        self.mask = np.ones(given.shape[:2], bool) if mask is None else np.ascontiguousarray(mask.numpy())
        self.stride = stride_for(self.n_labels)
        self.links = np.full((links.shape[0], self.stride), -np.inf, given.dtype)
        self.links[:, : self.n_labels] = links.numpy(force=True)

    def segment_lattice(self, chain: Lattice) -> SegmentLattice:
        longest, dtype = len(self.links) - self.n_labels - LENGTHS, self.links.dtype
        n_rows = longest * (1 + self.length * (self.scores.shape[2] > SEGMENTS))
        work = new_segment_lattice(chain, np.ones(longest * self.stride, dtype), n_rows)
        # The lengths' own scores are 0, and so their factors are 1.
        work.lengths[longest * self.stride :] = 1
        return work

    def run(self, work: Callable[[slice, Padded, Lattice], None], values: Array, n_passes: int) -> None:
        if not self.links.max() < math.inf:
            values.fill(math.nan)
            return
        dtype, length, stride = self.links.dtype, self.length, self.stride
        edges = EdgeScores.none(length)
        shared = self.links.ravel(), np.zeros(stride * stride, dtype), edges

        def run_part(part: slice) -> None:
            batch = Padded(self.scores[part], self.mask[part], *shared, np.empty(length, np.int64))
            work(part, batch, new_lattice(self.n_labels, stride, lanes_for(stride, dtype), dtype, length))

        # A token costs something however few its labels, and each length costs about as much as 32 of them.
        cells = self.mask.size * stride * (self.n_labels + 32 * (len(self.links) - self.n_labels - 1))
        n_threads = min(torch.get_num_threads(), self.size, n_passes * cells // CELLS_PER_THREAD)
        if n_threads < 2:
            run_part(slice(None))
            return
        with Threads(n_threads) as threads:
            ranges = balanced_ranges(offsets_of(self.mask.sum(axis=1)), n_threads)
            threads.run(run_part, [slice(*each) for each in ranges])


def slopes_of(scores: Tensor, links: Tensor, mask: Tensor | None, tags: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    job = _Job(scores, links, mask)
    gold, dtype = None if tags is None else np.ascontiguousarray(tags.numpy()), job.links.dtype
    values, by_scores = np.zeros(job.size), np.zeros(scores.shape, dtype)
    by_links = np.zeros((job.size, *links.shape), dtype)

    def work(part: slice, batch: Padded, lattice: Lattice) -> None:
        slopes = Slopes(values[part], by_scores[part].reshape(batch.scores.shape), by_links[part])
        counts = np.empty(job.stride**2, dtype)
        if job.has_segments:
            segment_slopes(batch, job.segment_lattice(lattice), counts, slopes)
        else:
            labels = np.empty(job.length, np.int64)
            chain_slopes(batch, lattice, _NO_TAGS if gold is None else gold[part], labels, counts, slopes)

    job.run(work, values, n_passes=3)
    return torch.from_numpy(values), torch.from_numpy(by_scores), torch.from_numpy(by_links)


def best_of(scores: Tensor, links: Tensor, mask: Tensor | None, n: int) -> tuple[Tensor, Tensor, Tensor]:
    job = _Job(scores, links, mask)
    if n > 1:
        require_memory(8.0 * n * job.mask.size, f"{n:,} labellings of {job.mask.size:,} tokens")
    values, lengths = np.zeros((job.size, n)), np.zeros(job.size, np.int64)
    paths = np.zeros((job.size, n, job.length), np.int64)

    def work(part: slice, batch: Padded, lattice: Lattice) -> None:
        best = Best(values[part], paths[part], lengths[part])
        if job.has_segments:
            segment_best(batch, job.segment_lattice(lattice), best)
        elif n > 1:
            chain_n_best(batch, lattice, Ranking.blank(n, offsets_of([job.length]), job.length)[1], best)
        else:
            chain_best(batch, lattice, best)

    job.run(work, values, n_passes=1)
    return torch.from_numpy(values), torch.from_numpy(paths), torch.from_numpy(lengths)
