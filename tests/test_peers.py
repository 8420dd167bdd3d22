import numpy as np
import pytest
from samples import noisy_dicts

from benchmarks import corpora
from crfkit import ChainCRF, evaluate

sklearn_crfsuite = pytest.importorskip("sklearn_crfsuite")

AS_CRFSUITE = {"all_possible_transitions": False, "boundary_weights": False, "span_constraints": False}


@pytest.mark.parametrize(("c1", "c2"), [(0, 1), (0.1, 0.1)])
@pytest.mark.parametrize("every_pair", [False, True])
def test_same_weights_and_marginals_as_crfsuite(c1, c2, every_pair):
    X, y = noisy_dicts("abcd", signed=False)
    pairs = {"all_possible_states": every_pair, "all_possible_transitions": every_pair}
    peer = sklearn_crfsuite.CRF(c1=c1, c2=c2, epsilon=1e-9, delta=1e-12, **pairs).fit(X, y)
    ours = ChainCRF(c1=c1, c2=c2, tol=1e-12, **AS_CRFSUITE | pairs).fit(X, y)
    assert ours.loss_ == pytest.approx(peer.training_log_.last_iteration["loss"], abs=1e-5)
    assert ours.model_.state_features_ == pytest.approx(peer.state_features_, abs=1e-3)
    assert ours.model_.transition_features_ == pytest.approx(peer.transition_features_, abs=1e-3)
    for found, expected in zip(ours.predict_marginals(X), peer.predict_marginals(X), strict=True):
        assert found == [pytest.approx(row, abs=1e-4) for row in expected]


def test_the_default_stop_is_as_close_as_crfsuite_s_on_real_data(data):
    X, y = (part[:400] for part in corpora.sec())
    dicts = list(map(corpora.window_features, X))
    peer = sklearn_crfsuite.CRF(c2=1).fit(dicts, y).training_log_.last_iteration["loss"]
    assert ChainCRF(c2=1, **AS_CRFSUITE).fit(dicts, y).loss_ == pytest.approx(peer, rel=1e-4)
    assert ChainCRF(corpora.TEMPLATE, c2=1, **AS_CRFSUITE).fit(X, y).loss_ == pytest.approx(peer, rel=1e-4)


def test_conll_2000_reaches_the_published_loss_and_f1(data):
    crf = ChainCRF(corpora.TEMPLATE, c2=1, **AS_CRFSUITE).fit(*corpora.conll())
    X, y = corpora.conll("test")
    assert (len(crf.model_.weights), crf.loss_) == (456_490, pytest.approx(12_799.8, rel=1e-4))
    assert np.isclose(evaluate(y, crf.predict(X)).headline, 0.9357, atol=5e-4)
