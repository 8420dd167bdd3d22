"""The layers against enumeration, finite differences and pytorch-crf, through the kernels and the device path.

Each float type is compiled apart, which is slow. So float32 runs compiled, and float64 uncompiled, with bounds checks.
"""

import copy
import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import torchcrf
from torch.testing import assert_close
from torch_oracle import enumerate_all, log_mass_within, token_marginals, tokens_of

from crfkit import DataError
from crfkit.runtime.jit import interpreted
from crfkit.torch import CRF, SemiMarkovCRF, cpu, device

# Whole, padded, with holes and a masked first token, and a single token.
MASK = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0], [0, 1, 0, 1, 1], [0, 0, 0, 1, 0]], dtype=torch.bool)
BIO = ["O", "B-x", "I-x"]


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["kernels", "device"])
def either_path(request, monkeypatch):
    if request.param == "device":
        monkeypatch.setattr(cpu, "slopes_of", device.slopes_of)
        monkeypatch.setattr(cpu, "best_of", device.best_of)


@pytest.fixture
def uncompiled():
    with interpreted():
        yield


def randomised(layer):
    for parameter in layer.double().parameters():
        torch.nn.init.normal_(parameter)
    return layer


def noise(*shape, scale=1.0):
    return (scale * torch.randn(*shape, dtype=torch.float64)).requires_grad_()


@pytest.mark.parametrize("scale", [1, 1000])
def test_chain_matches_enumeration(either_path, uncompiled, scale):
    crf, emissions = randomised(CRF(3, True)), noise(4, 5, 3, scale=scale).detach()
    crf.transitions.data *= scale
    crf.transitions.data[0, 2] = emissions[:, 1, 1] = -math.inf
    emissions[~MASK] = math.nan
    tags = crf.decode_padded(emissions, MASK)
    allowed = (torch.rand(4, 5, 3) < 0.4) | (tags[..., None] == torch.arange(3))
    ranked, ranked_log_p = crf.decode_nbest(emissions, 7, MASK)
    log_zs, marginals = crf.log_partition(emissions, MASK), crf.marginals(emissions, MASK)
    partial, whole = crf(emissions, allowed, MASK, "none"), crf(emissions, tags, reduction="none")
    decoded = crf.decode(emissions, MASK)
    for k, mask in enumerate(MASK):
        labellings, log_p, log_z = enumerate_all(crf, emissions[k], mask)
        assert_close(log_zs[k], log_z)
        assert_close(marginals[k], token_marginals(labellings, log_p, emissions[k]))
        assert_close(partial[k], log_mass_within(labellings, log_p, allowed[k]))
        assert_close(whole[k], log_p.max())
        order = log_p.argsort(descending=True)[: min(7, int(log_p.isfinite().sum()))]
        wanted = [[tag for _, tag in labellings[number]] for number in order]
        assert decoded[k] == tags[k, mask].tolist() == wanted[0]
        assert ranked[: len(order), k, mask].tolist() == wanted
        assert_close(ranked_log_p[: len(order), k], log_p[order])
        assert ranked_log_p[len(order) :, k].isneginf().all()
        assert (ranked[len(order) :, k] == -100).all() and (ranked[:, k, ~mask] == -100).all()


@pytest.mark.parametrize(
    ("longest", "scale", "has_scores"), [(3, 1, True), (3, 300, False), (1, 1, False), (7, 1, True)]
)
def test_semi_markov_matches_enumeration(either_path, uncompiled, longest, scale, has_scores):
    layer, emissions = randomised(SemiMarkovCRF(3, longest, True)), noise(4, 5, 3, scale=scale).detach()
    layer.transitions.data *= scale
    layer.length_scores.data[0, 1] = emissions[:, 1, 2] = -math.inf
    emissions[~MASK] = math.nan
    extra = {"segment_scores": noise(4, 5, longest, 3).detach()} if has_scores else {}
    if has_scores:
        extra["segment_scores"][:, 4, 1:] = math.nan
    tags, starts = layer.decode_padded(emissions, MASK, **extra)
    log_zs, marginals, by_segment, decoded = (
        query(emissions, MASK, **extra)
        for query in (layer.log_partition, layer.marginals, layer.segment_marginals, layer.decode)
    )
    with_starts, without = (layer(emissions, tags, None, "none", starts=each, **extra) for each in (starts, None))
    for k, mask in enumerate(MASK):
        labellings, log_p, log_z = enumerate_all(layer, emissions[k], mask, *(each[k] for each in extra.values()))
        best, segments = labellings[log_p.argmax()], torch.zeros(5, longest, 3, dtype=torch.float64).numpy()
        for labelling, probability in zip(labellings, log_p.exp().tolist(), strict=True):
            for positions, tag in labelling:
                segments[positions[0], len(positions) - 1, tag] += probability
        assert_close(log_zs[k], log_z)
        assert_close(marginals[k], token_marginals(labellings, log_p, emissions[k]))
        assert_close(by_segment[k].numpy(), segments)
        assert_close(with_starts[k], log_p.max())
        any_cutting = log_mass_within(labellings, log_p, tags[k, :, None] == torch.arange(3))
        assert_close(without[k], any_cutting)
        # Without segment scores, two cuttings of one run can tie.
        assert tags[k, mask].tolist() == [tag for _, tag in tokens_of(best)]
        assert not has_scores or decoded[k] == [(positions[0], positions[-1] + 1, tag) for positions, tag in best]


@pytest.mark.parametrize("kind", ["chain", "partial", "segments"])
def test_gradients_match_finite_differences(either_path, uncompiled, kind):
    layer = randomised(SemiMarkovCRF(3, 2, True) if kind == "segments" else CRF(3, True, labels=BIO))
    tags = torch.tensor([[1, 2, 0, 1, 1]] * 2 + [[0, 1, 0, 2, 0]] * 2)
    tags[3] = -100
    tags = (torch.rand(4, 5, 3) < 0.5) | (torch.arange(3) == 1) if kind == "partial" else tags

    def log_likelihoods(emissions, segment_scores, *parameters):
        extra = {"segment_scores": segment_scores} if kind == "segments" else {}
        named = dict(zip(layer.state_dict(), parameters, strict=True))
        return torch.func.functional_call(layer, named, (emissions, tags, MASK, "none"), extra)

    inputs = noise(4, 5, 3), noise(4, 5, 2, 3), *layer.parameters()
    assert torch.autograd.gradcheck(log_likelihoods, inputs, fast_mode=True, atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize("layer", [CRF(3, True, labels=BIO), SemiMarkovCRF(3, 2, True)], ids=["chain", "segments"])
def test_marginals_can_be_differentiated(uncompiled, layer):
    layer, emissions = randomised(layer), noise(4, 5, 3)
    assert not layer.marginals(emissions, MASK).requires_grad
    assert_close(layer.marginals(emissions, MASK, True), layer.marginals(emissions, MASK))
    assert torch.autograd.gradcheck(lambda scores: layer.marginals(scores, MASK, True), [emissions], fast_mode=True)
    (slopes,) = torch.autograd.grad(layer.log_partition(emissions).sum(), emissions, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        slopes.square().sum().backward()


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_it_replaces_pytorch_crf(either_path, batch_first, reduction):
    layers = []
    for kind in (CRF, torchcrf.CRF):
        torch.manual_seed(1)
        layers.append(kind(7, batch_first))
    assert_close(*(layer.state_dict() for layer in layers))
    assert repr(layers[0]) == repr(layers[1])
    inputs = torch.randn(3, 40, 7), torch.randint(7, (3, 40)), torch.arange(40) < torch.tensor([[40], [17], [1]])
    emissions, tags, mask = (each if batch_first else each.transpose(0, 1) for each in inputs)
    emissions, found = emissions.requires_grad_(), []
    for layer in layers:
        value = layer(emissions, tags, mask=mask, reduction=reduction)
        found.append((value, torch.autograd.grad(value.sum(), [emissions, *layer.parameters()])))
    assert_close(*found, atol=1e-4, rtol=1e-4)
    assert layers[0].decode(emissions, mask) == layers[1].decode(emissions, mask)


@pytest.mark.parametrize(
    ("n_labels", "length", "scale"), [(1, 6, 1), (8, 70, 1), (5, 70, 50), (3, 1500, 3), (70, 6, 1)]
)
@pytest.mark.parametrize("longest", [0, 3])
def test_the_device_path_matches_the_kernels_in_float32(monkeypatch, n_labels, length, scale, longest):
    monkeypatch.setattr(device, "_PAIRS_AT_ONCE", 20_000)
    scores = torch.randn((3, length, 2 + longest, n_labels) if longest else (3, length, n_labels))
    links, mask = torch.randn(n_labels + 2 + longest, n_labels), torch.rand(3, length) < torch.tensor([[1], [0.7], [0]])
    links[0, 1:2] = -math.inf
    inputs, n = (scale * scores, scale * links, mask), 1 if longest else 3
    tags = None if longest else torch.randint(min(1, n_labels - 1), n_labels, (3, length))
    with interpreted() if n_labels > 8 else nullcontext():
        assert_close(cpu.slopes_of(*inputs, tags), device.slopes_of(*inputs, tags), atol=1e-4, rtol=1e-4)
        assert_close(cpu.best_of(*inputs, n), device.best_of(*inputs, n), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 5, 3), (2, 5, 4, 3)])
def test_the_device_path_stays_on_its_device_and_reads_no_value(shape):
    scores, links = torch.empty(shape, device="meta"), torch.empty(2 * len(shape) - 1, 3, device="meta")
    tags = torch.empty(2, 5, dtype=torch.long, device="meta") if len(shape) == 3 else None
    assert all(
        each.is_meta for each in device.slopes_of(scores, links, None, tags) + device.best_of(scores, links, None, 1)
    )


def test_threads_change_nothing(monkeypatch):
    crf, emissions, used = CRF(3, True), torch.randn(4, 5, 3, requires_grad=True), []

    def answers():
        value = crf(emissions, MASK.long(), MASK)
        return value, torch.autograd.grad(value, [emissions, crf.transitions]), crf.decode(emissions, MASK)

    monkeypatch.setattr(cpu, "CELLS_PER_THREAD", 1)
    monkeypatch.setattr(cpu, "Threads", lambda count, real=cpu.Threads: used.append(count) or real(count))
    alone = answers()
    torch.set_num_threads(3)
    assert_close(answers(), alone, rtol=0, atol=0)
    assert used == [3, 3]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.float32])
def test_masks_of_any_type(dtype):
    crf, emissions, tags = CRF(3, True), torch.randn(4, 5, 3), torch.randint(3, (4, 5))
    wanted = crf(emissions, tags, MASK, "token_mean")
    assert crf(emissions, tags.masked_fill(~MASK, 99).int(), MASK.to(dtype), "token_mean") == wanted
    assert crf(emissions, tags.masked_fill(~MASK, -100), reduction="token_mean") == wanted
    assert crf(emissions, torch.full_like(tags, -100), MASK.to(dtype), "token_mean") == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(dtype):
    crf, emissions, tags = CRF(3).to(dtype), (1000 * torch.randn(200, 2, 3)).to(dtype), torch.randint(3, (200, 2))
    with torch.autocast("cpu", dtype):
        value = crf(emissions.requires_grad_(), tags)
    value.backward()
    assert value.dtype == torch.float32 and value == copy.deepcopy(crf).float()(emissions.float(), tags) < -65504
    assert emissions.grad.dtype == crf.transitions.grad.dtype == dtype


@pytest.mark.parametrize(
    ("letters", "scheme", "chosen"), [("OBI", None, "IOB2"), ("OBI", "IOB1", "IOB1"), ("OBIES", None, "IOBES")]
)
def test_span_constraints_leave_one_labelling_for_each_set_of_spans(letters, scheme, chosen):
    with torch.device("meta"):
        crf = CRF(len(letters), labels=[each if each == "O" else f"{each}-x" for each in letters], scheme=scheme)
    crf.to_empty(device="cpu").load_state_dict(torchcrf.CRF(len(letters)).state_dict())
    log_p = crf.decode_nbest(torch.randn(3, 1, len(letters)), 200)[1]
    assert crf.scheme == chosen and log_p.isfinite().sum() == 13
    assert log_p.exp().sum() == pytest.approx(1, abs=1e-5)


def test_compiled_and_scripted_layers_agree_with_eager_ones():
    crf, semi_markov = CRF(3, True, labels=BIO), SemiMarkovCRF(3, 2, True)
    emissions, tags = torch.randn(4, 5, 3, requires_grad=True), torch.randint(2, (4, 5))

    def answers(emissions, tags, mask):
        loss = crf(emissions, tags, mask, "token_mean") + semi_markov(emissions, tags, mask)
        return (
            loss,
            crf.decode_nbest(emissions, 2, mask),
            crf.marginals(emissions),
            semi_markov.decode_padded(emissions),
        )

    compiled = torch.compile(answers, fullgraph=True, backend="aot_eager")
    found = [each(emissions, tags, MASK) for each in (answers, compiled)]
    assert_close(*((each, torch.autograd.grad(each[0], [emissions, crf.transitions])) for each in found))
    with pytest.raises(DataError, match="sequence 0, token 0: the tag"):
        compiled(emissions, tags + 3, MASK)
    scripted = torch.jit.script(crf)
    assert scripted(emissions, tags, MASK) == crf(emissions, tags, MASK)
    assert scripted.decode(emissions, MASK) == crf.decode(emissions, MASK)


def test_fake_operators_describe_the_real_ones(either_path, uncompiled):
    scores, links, tags = noise(5, 4, 3).transpose(0, 1), noise(5, 3), MASK.long().T.contiguous().T
    operators, checks = torch.ops.crfkit, ("test_schema", "test_faketensor")
    for operator, arguments in [
        (operators.slopes, (scores, links, MASK, tags)),
        (operators.slopes, (noise(4, 5, 2, 3), noise(7, 3), None, None)),
        (operators.best, (scores.detach(), links.detach(), MASK, 2)),
        (operators.tokens_on, (tags, tags, 3)),
    ]:
        assert set(torch.library.opcheck(operator.default, arguments, test_utils=checks).values()) == {"SUCCESS"}


def changed(tensor, index, value):
    tensor = tensor.detach().clone()
    tensor[index] = value
    return tensor


def test_bad_values_are_located(either_path):
    crf, semi_markov = CRF(3, True, labels=BIO), SemiMarkovCRF(3, 2, True)
    emissions, tags = torch.randn(4, 5, 3), torch.zeros(4, 5, dtype=torch.long)
    for layer in (crf, semi_markov):
        for call in (layer.decode, layer.marginals, lambda scores, mask, layer=layer: layer(scores, tags, mask)):
            for index, value, message in [
                ((2, 3, 1), math.nan, "sequence 2, token 3: the emissions hold NaN"),
                ((1, 0, 2), math.inf, "sequence 1, token 0: the emissions hold NaN or \\+inf"),
                ((2, 3), -math.inf, "sequence 2, token 3: no labelling"),
            ]:
                with pytest.raises(DataError, match=message):
                    call(changed(emissions, index, value), MASK)
            with pytest.raises(DataError, match="sequence 1 has no unmasked token"):
                call(emissions, changed(MASK, 1, False))
    with pytest.raises(DataError, match="sequence 2, token 3: the tag -1 is not from 0 to 2"):
        crf(emissions, changed(tags, (2, 3), -1), MASK)
    with pytest.raises(DataError, match=r"sequence 2, token 3: no labelling.*span constraints"):
        crf(emissions, changed(tags, (2, 3), 2), MASK)
    with pytest.raises(DataError, match=r"sequence 1, token 2: no labelling.*max_length"):
        semi_markov(emissions, tags, starts=changed(tags + 1, (1, slice(1, 3)), 0))
    with pytest.raises(DataError, match="sequence 2, token 1: the segment scores hold NaN"):
        semi_markov.decode(emissions, MASK, segment_scores=changed(noise(4, 5, 2, 3), (2, 1, 1), math.nan))
    crf.end_transitions.data[0] = math.nan
    with pytest.raises(DataError, match="parameters hold NaN"):
        crf.decode(emissions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e, t: CRF(0), "invalid number of tags: 0"),
        (lambda e, t: SemiMarkovCRF(3, 0), "max_length must be an integer >= 1"),
        (lambda e, t: CRF(2, labels=BIO), "3 labels for 2 tags"),
        (lambda e, t: CRF(2, labels=["NOUN", "VERB"]), "must be span tags"),
        (lambda e, t: CRF(3, labels=BIO, scheme="BIO"), "can follow IOB2 or IOB1"),
        (lambda e, t: CRF(3, scheme="IOB2"), "needs labels"),
        (lambda e, t: CRF(3)(e[0], t), "dimension of 3, got 2"),
        (lambda e, t: CRF(4)(e, t), "is 4, got 3"),
        (lambda e, t: CRF(3)(e[:0], t[:0]), "no timesteps"),
        (lambda e, t: CRF(3)(e, t.T), r"tags must match, got \(5, 2\) and \(2, 5\)"),
        (lambda e, t: CRF(3)(e, t.tolist()), "tags must be a torch.Tensor"),
        (lambda e, t: CRF(3)(e, t.float()), "tags must be an integer"),
        (lambda e, t: CRF(3)(e, t, e), r"mask must have the shape \(5, 2\)"),
        (lambda e, t: CRF(3)(e, t.to("meta")), "but tags on meta"),
        (lambda e, t: CRF(3).decode(e.to("meta")), "but the layer on cpu"),
        (lambda e, t: CRF(3)(e, t, reduction="max"), "invalid reduction: max"),
        (lambda e, t: CRF(3).decode_nbest(e, 0), "n must be an integer from 1"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(torch.zeros(5, 2, 3), torch.zeros(5, 2, dtype=torch.long))


@pytest.mark.parametrize("labels", [{"I-x": 2, "B-x": 1, "O": 0}, dict(enumerate(BIO)), set(BIO)])
def test_labels_without_an_order_are_refused(labels):
    with pytest.raises(TypeError, match="in the order of the tags' numbers"):
        CRF(3, labels=labels)


@pytest.mark.parametrize("layer", [CRF(3), SemiMarkovCRF(3, 2)])
def test_parameters_may_have_another_half_type_than_autocast(layer):
    layer, emissions = copy.deepcopy(layer).half(), torch.randn(4, 2, 3)
    with torch.autocast("cpu", torch.bfloat16):
        found = layer.log_partition(emissions)
    assert_close(found, layer.log_partition(emissions))


def test_n_may_be_a_numpy_integer():
    assert len(CRF(3).decode_nbest(torch.randn(4, 2, 3), np.int64(2))[0]) == 2
