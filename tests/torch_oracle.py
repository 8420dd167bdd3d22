"""Every labelling of a PyTorch layer, by brute force."""

import itertools

import torch


def cuttings(positions, longest):
    if not positions:
        yield []
    for size in range(1, min(longest, len(positions)) + 1):
        yield from ([positions[:size], *rest] for rest in cuttings(positions[size:], longest))


def enumerate_all(layer, emissions, mask, segment_scores=None):
    """Of one sequence: each labelling, as (positions, tag) for each segment, and their log probabilities; log Z."""
    tables = {name: parameter.tolist() for name, parameter in layer.named_parameters()}
    rows, extra = emissions.tolist(), None if segment_scores is None else segment_scores.tolist()
    labellings, scores = [], []
    for cutting in cuttings(mask.nonzero()[:, 0].tolist(), getattr(layer, "max_length", 1)):
        for tags in itertools.product(range(layer.num_tags), repeat=len(cutting)):
            score = tables["start_transitions"][tags[0]] + tables["end_transitions"][tags[-1]]
            score += sum(tables["transitions"][before][after] for before, after in itertools.pairwise(tags))
            for positions, tag in zip(cutting, tags, strict=True):
                score += sum(rows[position][tag] for position in positions)
                score += tables["length_scores"][len(positions) - 1][tag] if "length_scores" in tables else 0
                score += extra[positions[0]][len(positions) - 1][tag] if extra else 0
            labellings.append(list(zip(cutting, tags, strict=True)))
            scores.append(score)
    scores = torch.tensor(scores, dtype=torch.float64)
    return labellings, scores.log_softmax(0), scores.logsumexp(0)


def tokens_of(labelling):
    return [(position, tag) for positions, tag in labelling for position in positions]


def token_marginals(labellings, log_p, like):
    marginals = torch.zeros_like(like).numpy()
    for labelling, probability in zip(labellings, log_p.exp().tolist(), strict=True):
        for cell in tokens_of(labelling):
            marginals[cell] += probability
    return torch.from_numpy(marginals)


def log_mass_within(labellings, log_p, allowed):
    allowed = allowed.numpy()
    return log_p[torch.tensor([all(allowed[cell] for cell in tokens_of(each)) for each in labellings])].logsumexp(0)
