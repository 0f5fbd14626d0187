"""`--auto` in a study: the same search, from sums that single out no episode."""

import numpy as np
import polars as pl
import pytest
from whole_study import DefaultStudy, WholeStudy

import hftd
from hftd.design.knots import on_knots
from hftd.design.terms import Term
from hftd.inference.search import candidates
from hftd.inference.search.draft import Piece
from hftd.inference.search.search import Search
from hftd.site.screening import Screen
from hftd.site.search import Regress

OPTIONS = {"site": "site", "episode": "id", "reward": "y", "gamma": 1, "ends": "terminal"}
OPTIONS |= {"features": ["x", "z", "ward"], "auto": True}


def truth(log):
    return np.sin(5 * log["x"]) + 3 * log["x"] * (log["ward"] == "a").cast(pl.Float64)


def rows(count, seed=0):
    """z nearly repeats x, so the corners of their table are nearly empty."""
    generator = np.random.default_rng(seed)
    x = generator.random(count)
    log = pl.DataFrame(
        {
            "site": np.array(["north", "south", "west"])[np.arange(count) % 3],
            "id": np.arange(count),
            "x": x,
            "z": x + 0.15 * generator.normal(size=count),
            "ward": generator.choice(["a", "b", "c"], count, p=[0.5, 0.43, 0.07]),
        }
    )
    return log.with_columns(y=truth(log) + 0.3 * generator.normal(size=count))


LOG = rows(700)


def error_of(result):
    new = rows(2000, seed=1)
    return np.sqrt(np.mean((result.predict(new).values - truth(new).to_numpy()) ** 2))


@pytest.fixture(scope="module", autouse=True)
def without_the_finest_pairs():
    """Their thousands of cells would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidates, "FINEST_KNOTS_OF_A_PAIR", 5)
        yield


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The result of a default study, and what its sites summed, without masks."""
    regressions = []
    screens = []
    regress = Regress.part
    screen = Screen.part

    def regressed(query, rows):
        tried = query.trial.on(rows)
        regressions.append((rows.site, tried.phi[:, query.block].toarray(), tried.is_tuning))
        return regress(query, rows)

    def screened(query, rows):
        screens.append(screen(query, rows))
        return screens[-1]

    study = DefaultStudy(tmp_path_factory.mktemp("auto"), LOG, **OPTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Regress, "part", regressed)
        patch.setattr(Screen, "part", screened)
        return study, study.serve(), regressions, screens


def test_a_default_study_finds_the_terms_in_few_exchanges(served):
    study, result, *_ = served
    assert "x:ward" in {term.name for term in result.terms}
    assert error_of(result) < 0.15 < 0.5 < error_of(hftd.fit(LOG, **OPTIONS | {"auto": False}))
    assert result.exchanges <= 40
    own = study.own_result("north")
    assert error_of(own) == error_of(result)
    assert result.model.errors.sites == {}
    (site,) = hftd.check(own, LOG.filter(pl.col("site") == "north")).sites
    assert site.fit.rmse == pytest.approx(site.rmse, rel=0.05)


def test_no_sum_of_the_search_rests_on_few_episodes(served):
    *_, regressions, screens = served
    by_round = [regressions[first : first + 3] for first in range(0, len(regressions), 3)]
    phi = np.hstack([np.vstack([own for _, own, _ in sites]) for sites in by_round])
    is_tuning = np.concatenate([flags for *_, flags in by_round[0]])
    assert phi.shape[1] > 60
    # The last model's sums are of all episodes, so those set aside are a difference.
    for part in (phi[is_tuning], phi[~is_tuning]):
        episodes = np.count_nonzero(part, axis=0)
        assert episodes[episodes > 0].min() >= 5
        assert (part * np.linalg.pinv(part, 1e-9).T).sum(axis=1).max() < 1 - 1e-6
    counts = sum(sums[0] for sums in screens[:3])
    assert counts[counts > 0].min() >= 5
    assert (counts == 0).any()


def test_numbers_enter_the_sums_only_as_values_that_many_share(served):
    *_, regressions, _ = served
    lines = np.vstack([own[:, 1:3] for _, own, _ in regressions[:3]])
    for line in lines.T:
        assert np.unique(line, return_counts=True)[1].min() >= 5


def test_with_cells_of_one_it_is_the_fit_on_one_machine(tmp_path):
    result = WholeStudy(tmp_path, LOG, **OPTIONS, secure=False).serve()
    expected = hftd.fit(LOG, **OPTIONS).predict(LOG).values
    np.testing.assert_allclose(result.predict(LOG).values, expected, atol=1e-6)


def test_a_site_refuses_the_sums_of_a_term_that_was_not_counted(tmp_path, monkeypatch):
    term = Term(groups=[on_knots("x", np.linspace(0, 1, 500), 300)], found=True)
    piece = Piece(term, np.arange(term.size), np.ones(term.size), round_number=0)
    monkeypatch.setattr(Search, "_admitted", lambda search, round_number: [piece])
    with pytest.raises(hftd.HftdError, match="were not counted"):
        DefaultStudy(tmp_path, LOG, **OPTIONS).serve()
