"""What is rare over all sites: it is pooled, merged or left out, and the result says so."""

import json

import numpy as np
import polars as pl
import pytest
from curious import Curious
from decision_logs import EVALUATION, decision_log
from hypothesis import given, settings
from hypothesis import strategies as st
from known import SMALL_FIT, command, leaves, small_log
from whole_study import DefaultStudy, WholeStudy

import hftd
from hftd.site.resampling import cluster_signs
from hftd.site.small_cells.rules import CellRule
from hftd.site.small_cells.steps import stretches

RARE = "kuru"
IS_THE_PATIENT = (pl.col("site") == "west") & (pl.col("episode") == 7)
USUAL = small_log(episodes=60).with_columns(
    illness=pl.format("illness {}", pl.col("episode") % 3),
    team=pl.format("team {}", pl.col("episode") % 6),
)
LOG = USUAL.with_columns(
    pl.when(IS_THE_PATIENT).then(pl.lit(RARE)).otherwise(name).alias(name)
    for name in ("illness", "team")
)
FIT = SMALL_FIT | {"features": ["x", "illness"]}
CROSSED = {"interactions": [["illness", "ward"]]}
CASES = {
    "feature": {},
    "group": {"features": ["x"], "by": ["illness"]},
    "both": {"by": ["illness"], "holdout": 0.3, "personalize": True},
    "cluster": {"features": ["x"], "cluster": "team"},
    "crossed": CROSSED,
    "wide": CROSSED | {"method": "hftd-wide", "ridge": 1},
}


def everything_sent(study):
    """As text, from the replies themselves and from the sites' records."""
    replies = [own.reply for own in study.exchanges]
    records = map(study.record, study.folders)
    return json.dumps(replies, default=lambda array: array.tolist()) + "".join(records)


def with_patients(column, level, **by_site):
    """The usual log, in which so many of each site's first patients have another level."""
    count = pl.col("site").replace_strict(by_site, default=0)
    return USUAL.with_columns(
        pl.when(pl.col("episode") < count).then(pl.lit(level)).otherwise(column).alias(column)
    )


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_level_of_one_patient_appears_nowhere(tmp_path, monkeypatch, case, secure):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 4)
    options = FIT | CASES[case] | {"secure": secure}
    study = DefaultStudy(tmp_path, LOG, at_sites={"cluster_sums": True}, **options)
    result = study.serve()
    assert RARE not in everything_sent(study)
    if case == "crossed":
        assert any("left out of all figures" in own for own in result.warnings)
    else:
        assert case == "cluster" or any("count as (rare)" in own for own in result.warnings)
        assert result.mean_return == pytest.approx(hftd.fit(LOG, **FIT).mean_return)


def test_without_min_cell_that_patient_would_show(tmp_path):
    study = WholeStudy(tmp_path, LOG, **FIT)
    study.serve()
    assert RARE in everything_sent(study)


@pytest.mark.parametrize(("each", "is_named"), [(1, False), (2, True)])
def test_a_name_leaves_only_once_it_is_common_over_all_sites(tmp_path, each, is_named):
    log = with_patients("illness", RARE, north=each, south=each, west=each)
    study = DefaultStudy(tmp_path, log, **FIT, trace=0)
    result = study.serve()
    assert (RARE in everything_sent(study)) == is_named
    assert (f"illness={RARE}" in result.coefficients) == is_named


def test_many_rare_names_get_a_larger_table(tmp_path):
    log = USUAL.with_columns(
        own=pl.when(pl.col("episode") < 2)
        .then(pl.lit("shared"))
        .otherwise(pl.format("{} {} {}", "site", "episode", pl.col("step") // 2))
    )
    study = DefaultStudy(tmp_path, log, **FIT | {"features": ["own"]}, trace=0)
    assert list(study.serve().coefficients) == ["intercept", "own=shared"]
    assert sum("count-names" in queries for queries in study.asked()) == 2
    assert "west 7 1" not in everything_sent(study)


def test_a_spelling_that_is_rare_at_its_site_counts_with_the_common_one(tmp_path):
    few = with_patients("illness", "mild", north=9, south=9, west=2)
    shouted = few.with_columns(
        illness=pl.when(site="west").then(pl.col("illness").str.to_uppercase()).otherwise("illness")
    )
    result = DefaultStudy(tmp_path, shouted, **FIT, trace=0).serve()
    expected = hftd.fit(shouted, **FIT, trace=0).coefficients
    assert sorted(result.coefficients.values()) == pytest.approx(sorted(expected.values()))


@pytest.mark.parametrize("secure", [False, True])
def test_the_other_groups_keep_figures_that_are_their_own(tmp_path, secure):
    huge = LOG.with_columns(reward=pl.when(IS_THE_PATIENT).then(1e6).otherwise("reward"))
    options = FIT | CASES["group"]
    rare, *groups = DefaultStudy(tmp_path, huge, secure=secure, **options).serve().groups
    assert (rare.level, rare.episodes >= 5) == ("(rare)", True)
    for group, known in zip(groups, hftd.fit(huge, **options).groups, strict=False):
        assert group.level == known.level
        assert abs(group.mean_return - known.mean_return) < 0.6 * known.mean_return_se


def test_pooling_is_renaming_by_hand(tmp_path):
    def renamed(level):
        return USUAL.with_columns(
            illness=pl.when(pl.col("episode") < 6).then(level).otherwise("illness")
        )

    study = DefaultStudy(tmp_path, renamed(pl.format("only {}", "episode")), **FIT)
    expected = hftd.fit(renamed(pl.lit("(rare)")), **FIT)
    assert study.serve().coefficients == pytest.approx(expected.coefficients, rel=1e-9)


def test_a_large_level_of_one_site_is_hidden_in_another(tmp_path):
    result = DefaultStudy(tmp_path, with_patients("illness", RARE, west=30), **FIT).serve()
    (warning,) = (own for own in result.warnings if "(rare)" in own)
    kept = result.model.design.levels["illness"]
    assert len(kept) == 3
    assert all((level in kept) != (level in warning) for level in {*LOG["illness"]})


def test_a_reference_that_is_pooled_is_named(tmp_path):
    log = with_patients("illness", RARE, west=30)
    with pytest.raises(hftd.HftdError, match=f"too few episodes or sites have illness={RARE}"):
        DefaultStudy(tmp_path, log, **FIT, reference={"illness": RARE}).serve()


@pytest.mark.parametrize("secure", [False, True])
def test_a_number_that_marks_one_patient_has_no_effect_and_no_sum(tmp_path, secure):
    log = USUAL.with_columns(mark=pl.when(IS_THE_PATIENT).then(1234.5).otherwise(0))
    study = DefaultStudy(tmp_path, log, secure=secure, **FIT | {"features": ["x", "mark"]})
    result = study.serve()
    assert list(result.coefficients) == ["intercept", "x"]
    assert result.model.design.means["mark"] == 0
    assert any("no effect of mark" in own for own in result.warnings)


@pytest.mark.parametrize("secure", [False, True])
def test_a_small_bin_joins_its_neighbour(tmp_path, secure):
    log = USUAL.with_columns(x=pl.when(IS_THE_PATIENT).then(1000).otherwise("x"))
    options = FIT | {"features": ["x"], "trace": 0}
    result = DefaultStudy(tmp_path, log, secure=secure, **options, bins={"x": [50, 500]}).serve()
    assert result.coefficients == pytest.approx(
        hftd.fit(log, **options, bins={"x": [50]}).coefficients
    )
    assert any("bins of x are merged" in note for note in result.notes)


def test_under_a_ridge_a_rare_combination_has_no_feature(tmp_path):
    log = USUAL.with_columns(unit=pl.format("u{}", pl.col("episode") % 4))
    log = log.remove(pl.col("episode") > 7, illness="illness 1", unit="u3")
    options = FIT | {"features": ["illness", "unit"], "interactions": [["illness", "unit"]]}
    assert "illness=illness 1:unit=u3" in hftd.fit(log, **options, ridge=1).coefficients
    result = DefaultStudy(tmp_path, log, **options, ridge=1).serve()
    assert "illness=illness 1:unit=u3" not in result.coefficients
    assert any("combinations or tiles have no effect" in own for own in result.warnings)


STRAY = USUAL.with_columns(unit=pl.when(IS_THE_PATIENT).then(pl.lit("team 0")).otherwise("team"))


@pytest.mark.parametrize("secure", [False, True])
def test_the_one_patient_by_whom_two_columns_differ_is_left_out(tmp_path, secure):
    """Each illness has two teams to itself, but for that patient."""
    options = FIT | {"features": ["illness", "unit"], "trace": 0}
    study = DefaultStudy(tmp_path, STRAY, secure=secure, **options)
    result = study.serve()
    expected = hftd.fit(STRAY.remove(IS_THE_PATIENT), **options)
    assert result.coefficients == pytest.approx(expected.coefficients)
    assert any("left out of all figures: 1." in own for own in result.warnings)
    assert "would single out" in study.notices("west")


def test_too_many_such_patients_stop_the_study(tmp_path):
    log = USUAL.with_columns(a=pl.col("episode") % 10, b=pl.col("episode") // 6)
    options = FIT | {"features": [], "categorical": ["a", "b"], "interactions": [["a", "b"]]}
    with pytest.raises(hftd.HftdError, match=r"too many episodes.*combinations of \['a', 'b'\]"):
        DefaultStudy(tmp_path, log, **options).serve()


def test_a_small_cell_of_the_holdout_is_trained_on_and_the_model_stays(tmp_path):
    log = (
        with_patients("illness", RARE, north=3, south=3, west=3)
        .with_columns(
            late=(pl.col("episode") > 40) | ((pl.col("site") == "west") & (pl.col("episode") == 0))
        )
        .with_columns(pl.col("late").cast(int))
    )
    options = FIT | {"holdout": "late=1", "trace": 0}
    result = DefaultStudy(tmp_path, log, **options).serve()
    by_hand = hftd.fit(log.with_columns(late=(pl.col("episode") > 40).cast(int)), **options)
    assert result.coefficients == pytest.approx(by_hand.coefficients)
    assert result.holdout.groups[-1].shared == pytest.approx(by_hand.holdout.groups[-1].shared)
    assert any("holdout are trained on" in note for note in result.notes)


def test_one_site_is_no_holdout(tmp_path):
    log = USUAL.with_columns(late=(pl.col("site") == "west").cast(int))
    result = DefaultStudy(tmp_path, log, **FIT, holdout="late=1").serve()
    assert result.holdout.groups[-1].shared is None
    assert any("Nothing is scored, since too few" in own for own in result.warnings)


def test_rewards_by_step_are_merged_and_the_mean_return_stays():
    """One customer leaves in each month, so two months' fees would differ by that one's."""
    generator = np.random.default_rng(0)
    fees = generator.uniform(10, 20, 60)
    months = np.minimum(np.arange(60) + 2, 40)
    rows = [
        (
            "abc"[customer % 3],
            customer,
            month,
            fees[customer],
            month == months[customer] - 1 and customer % 7 > 0,
        )
        for customer in range(60)
        for month in range(months[customer])
    ]
    log = pl.DataFrame(rows, ["site", "episode", "step", "reward", "done"], orient="row")
    options = SMALL_FIT | {"features": [], "gamma": 1, "horizon": 38}
    result = Curious(log, **options).run()
    expected = hftd.fit(log, **options)
    assert result.mean_return == pytest.approx(expected.mean_return, rel=1e-9)
    assert result.mean_return_se == pytest.approx(expected.mean_return_se, rel=0.02)
    assert (
        len(result.model.design.clock.knots) <= 2 + 40 // 5 < len(expected.model.design.clock.knots)
    )


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 7), min_size=12, max_size=12), min_size=1, max_size=3))
def test_each_stretch_of_steps_loses_five_episodes_or_none(leaving):
    leaving = np.array(leaving)
    leaving[:, -1] += 5 * (leaving.sum(axis=1) < 5)
    present = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1]
    stretch = stretches(present, CellRule(5, masked=True))
    lost = np.array([np.bincount(stretch, own) for own in leaving])
    assert ((lost == 0) | (lost >= 5)).all()
    if (leaving >= 5).all():
        assert stretch.tolist() == list(range(12))


def test_the_weights_of_a_resample_are_the_sites_secret():
    def weights(log):
        study = Curious(log, **FIT, trace=0)
        study.run()
        return cluster_signs(study.sites["west"].all_rows)

    first = weights(USUAL)
    assert np.array_equal(first, weights(USUAL))
    assert len(np.unique(first)) == first.size
    other = weights(USUAL.with_columns(reward=pl.col("reward") + IS_THE_PATIENT.cast(int)))
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 4 / np.sqrt(first.size)


@pytest.mark.parametrize("secure", [False, True])
def test_a_rare_action_is_refused_without_its_name(tmp_path, secure):
    log = decision_log(30)
    action = EVALUATION["action"]
    log = log.with_columns(
        pl.when(IS_THE_PATIENT).then(pl.lit(RARE)).otherwise(action).alias(action)
    )
    study = DefaultStudy(tmp_path, log, secure=secure, **EVALUATION)
    with pytest.raises(hftd.HftdError, match="Merge rare actions"):
        study.serve()
    assert RARE not in everything_sent(study)
    assert RARE in study.notices("west")


def test_a_policy_that_few_follow_in_a_level_has_no_value_and_the_cause(tmp_path):
    generator = np.random.default_rng(0)
    log = USUAL.filter(step=0).with_columns(done=1, chance=0.5)
    drug = pl.Series(generator.choice(["no", "yes"], len(log)))
    in_level = pl.col("illness") == "illness 0"
    log = log.with_columns(
        drug=pl.when(in_level & (pl.col("episode") > 0))
        .then(pl.lit("no"))
        .when(in_level)
        .then(pl.lit("yes"))
        .otherwise(drug),
        chance=pl.when(in_level).then(pl.when(episode=0).then(0.05).otherwise(0.95)).otherwise(0.5),
    )
    options = FIT | {"action": "drug", "propensity": "chance", "policy": {"all": "always:yes"}}
    (policy,) = DefaultStudy(tmp_path, log, **options).serve().policies
    assert (policy.value, policy.verdict) == (None, "unclear")
    assert "min_cell withholds about 32%" in policy.objection


def test_a_preview_shows_what_a_study_then_sends(tmp_path):
    study = DefaultStudy(tmp_path, LOG, **FIT)
    preview = hftd.study.preview(study.folders["west"])
    assert preview.names == {"illness": ["illness 0", "illness 1", "illness 2"]}
    assert RARE in preview.withheld[0]
    assert preview.refusal is None
    study.serve()
    words = [word for own in study.exchanges if own.site == "west" for _, word in leaves(own.reply)]
    assert {word for word in words if isinstance(word, str) and word.startswith("illness ")} == set(
        preview.names["illness"]
    )
    asked = {query for queries in study.asked() for query in queries}
    assert {own["name"]: own["leaves"] for own in preview.queries if own["name"] in asked} == {
        **dict.fromkeys(asked, "masked"),
        **dict.fromkeys(["introduce", "vocabulary"], "openly"),
        **dict.fromkeys(["census", "site-influences", "site-errors"], "not at all"),
    }


def test_a_preview_says_what_was_skipped(tmp_path):
    totals = pl.DataFrame({"site": "west", "illness": "Total"})
    log = pl.concat([LOG, totals], how="diagonal")
    preview = hftd.study.preview(DefaultStudy(tmp_path, log, **FIT).folders["west"])
    assert "Total" not in preview.names["illness"]
    assert any("Skipped, since they are no data" in warning for warning in preview.warnings)


def test_a_preview_says_why_the_site_would_refuse(tmp_path):
    study = WholeStudy(tmp_path, LOG, at_sites={"columns": ["x"]}, **FIT)
    done = command("study", "preview", study.folders["west"])
    assert done.returncode == 0, done.stderr
    assert "do not allow the column" in " ".join(done.stdout.split())
