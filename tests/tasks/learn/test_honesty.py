"""No episode is scored under a rule that has seen it."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from rule_logs import ROLES, STEPS, VISITS, late_effects, no_effect, visits

import hftd
from hftd.logs.columns import Labels
from hftd.site.policies.ratios import folds_of
from hftd.tasks.learn import task


def rules_of_folds(log, **options):
    with mock.patch.object(task, "compared", wraps=task.compared) as compared:
        result = hftd.learn(log, **options)
    return result, compared.call_args.args[1].setup.actions.learned["learned"]


def fold_of_teams(log):
    teams = Labels(log["team"].to_numpy(), list(map(str, range(log["team"].max() + 1))))
    return folds_of(mock.Mock(clusters=teams, cluster=teams.codes), seed=0, count=5)


def test_the_rewards_of_a_fold_do_not_move_its_rule():
    log = late_effects(900).with_columns(team=pl.col("id") // 7)
    options = STEPS | {"features": ["ward"], "horizon": 3, "cluster": "team"}
    shock = (fold_of_teams(log) == 2) * 9.0 * (log["drug"] == "yes").to_numpy()
    _, before = rules_of_folds(log, **options)
    _, after = rules_of_folds(log.with_columns(pl.col("reward") + shock), **options)
    pairs = zip(before, after, strict=True)
    is_same = [np.allclose(one.coefficients, other.coefficients, atol=1e-9) for one, other in pairs]
    assert is_same == [False, False, True, False, False]


def test_the_gain_is_that_of_evaluating_each_fold_under_its_own_rule():
    log = visits(1500).with_columns(team=pl.col("id") // 3)
    options = VISITS | {"propensity": "chance", "cluster": "team"}
    result, rules = rules_of_folds(log, **options)
    chances = log["chance"].to_numpy().copy()
    for fold, rule in enumerate(rules):
        own = result.model_copy(update={"rule": task.replace(result.rule, rule=rule)})
        actions = np.array(own.predict(log).actions)
        rows = (fold_of_teams(log) == fold) & np.not_equal(actions, None)
        chances[rows] = (actions == log["drug"].to_numpy())[rows]
    by_hand = hftd.evaluate(log.with_columns(pi=chances), **options, policy={"x": "probability:pi"})
    assert result.difference == pytest.approx(by_hand.policies[0].difference)
    assert 1 < result.difference_se / by_hand.policies[0].difference_se < 1.2


def test_a_rule_that_follows_noise_is_not_certified():
    """Its own rows would certify it too, since it has an action for each of 200 levels."""
    scores = []
    naive = []
    for seed in range(6):
        log = visits(4000, seed, no_effect).with_columns(ward="w" + (pl.col("id") % 200).cast(str))
        options = ROLES | {"features": ["ward"], "propensity": "chance"}
        result = hftd.learn(log, **options)
        actions = np.array(result.predict(log).actions)
        ratios = np.where(np.equal(actions, None), 1, 2 * (actions == log["drug"].to_numpy()))
        gains = (ratios - 1) * (log["reward"] - log["reward"].mean()).to_numpy()
        naive.append(gains.sum() / (np.linalg.norm(gains) or 1))
        scores.append(result.difference / (result.difference_se or 1))
    assert np.mean(naive) > 3
    assert max(scores) < 3
    assert abs(np.mean(scores)) < 3 / np.sqrt(len(scores))
