"""`ValueRegressor` in scikit-learn's own pipelines, searches and checks."""

import subprocess
import sys

import numpy as np
import pytest
from known import SMALL_FIT, small_log
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hftd


def test_it_passes_scikit_learns_checks():
    results = check_estimator(hftd.ValueRegressor(), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_a_search_over_a_pipeline_prefers_curves():
    X = np.random.default_rng(0).random((400, 2))
    pipeline = make_pipeline(StandardScaler(), hftd.ValueRegressor())
    search = GridSearchCV(pipeline, {"valueregressor__auto": [False, True]}, cv=2)
    search.fit(X, np.cos(6 * X[:, 0]) + X[:, 1])
    assert search.best_params_ == {"valueregressor__auto": True}
    assert search.best_score_ > 0.99


@pytest.mark.parametrize("as_pandas", [False, True])
def test_with_episodes_it_is_a_fit_and_is_scored_on_returns(as_pandas):
    log = small_log(episodes=40).sample(fraction=1, shuffle=True, seed=0)
    X = log.drop("reward", "done")
    X = X.to_pandas() if as_pandas else X
    roles = {"site": "site", "episode": "episode", "order": "step"}
    estimator = hftd.ValueRegressor(auto=False, gamma=0.9, **roles).fit(X, log["reward"].to_numpy())
    values = hftd.fit(log, **SMALL_FIT).predict(log).values
    np.testing.assert_allclose(estimator.predict(X), values)

    rows = log.select("site", "episode", "step", "reward").rows()
    returns = np.array(
        [
            sum(
                0.9 ** (later[2] - now[2]) * later[3]
                for later in rows
                if later[:2] == now[:2] and later[2] >= now[2]
            )
            for now in rows
        ]
    )
    explained = 1 - np.mean((values - returns) ** 2) / returns.var()
    assert estimator.score(X, log["reward"].to_numpy()) == pytest.approx(explained)


def test_without_scikit_learn_only_its_use_fails():
    code = "import sys; sys.modules['sklearn'] = None; from hftd import ValueRegressor as V; V()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install 'hftd[sklearn]'" in done.stderr.splitlines()[-1]
