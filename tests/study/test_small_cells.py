"""`min_cell`: nothing that leaves a site rests on fewer episodes."""

import json

import numpy as np
import polars as pl
import pytest
from decision_logs import EVALUATION, decision_log
from hypothesis import given, settings
from hypothesis import strategies as st
from known import SMALL_FIT, command, leaves, small_log
from whole_study import WholeStudy

import hftd
from hftd.logs.reading import read_logs
from hftd.site.small_cells.columns import without_small_cells
from hftd.tasks.configuration import fit_options
from hftd.tasks.log_task import log_format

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
MANY_TILES = {"columns": ["x"], "tiles": 20, "tilings": 8}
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


def sent_by_west(study, query):
    (own, *_) = (one for one in study.exchanges if one.site == "west" and query in one.queries)
    return own.reply["parts"][own.queries.index(query)]


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_level_of_one_patient_appears_nowhere(tmp_path, monkeypatch, case, secure):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 4)
    study = WholeStudy(tmp_path, LOG, secure=secure, min_cell=5, **FIT | CASES[case])
    result = study.serve()
    assert RARE not in everything_sent(study)
    assert "(rare)" in everything_sent(study)
    assert result.episodes == 180
    assert any("pooled cells below their min_cell" in own for own in result.warnings)


def test_without_min_cell_that_patient_would_show(tmp_path):
    study = WholeStudy(tmp_path, LOG, secure=False, **FIT)
    assert not any("min_cell" in own for own in study.serve().warnings)
    assert RARE in everything_sent(study)


def test_the_rare_level_does_not_stand_for_that_patient_alone(tmp_path):
    study = WholeStudy(tmp_path, LOG, secure=False, min_cell=5, **FIT | CASES["both"])
    result = study.serve()
    assert {own.level: own.episodes for own in result.groups}["(rare)"] == 5
    assert any("up to 5 episodes have a level that counts as" in own for own in result.warnings)
    counts = [
        number
        for own in study.exchanges
        for path, number in leaves(own.reply["parts"])
        if path.endswith("episodes") and np.isscalar(number)
    ]
    assert min(filter(None, counts)) >= 5


def test_an_ordinary_log_is_fitted_as_it_is_and_gets_no_warning(tmp_path):
    result = WholeStudy(tmp_path, USUAL, min_cell=5, **FIT | {"by": ["illness"]}).serve()
    expected = hftd.fit(USUAL, **FIT | {"by": ["illness"]})
    assert result.coefficients == pytest.approx(expected.coefficients, rel=1e-9)
    assert result.warnings == expected.warnings


def test_pooling_is_renaming_by_hand(tmp_path):
    is_rare = (pl.col("site") == "west") & (pl.col("episode") < 6)

    def renamed(level):
        return USUAL.with_columns(illness=pl.when(is_rare).then(level).otherwise("illness"))

    study = WholeStudy(tmp_path, renamed(pl.format("only {}", "episode")), min_cell=5, **FIT)
    expected = hftd.fit(renamed(pl.lit("(rare)")), **FIT)
    assert study.serve().coefficients == pytest.approx(expected.coefficients, rel=1e-9)


@pytest.mark.parametrize(
    ("column", "options", "told"),
    [
        (pl.lit(0), {"features": ["x", "mark"]}, "usual value in place of a rare one"),
        (pl.col("x"), {"features": ["mark"], "bins": {"mark": [50, 500]}}, "neighbouring bin"),
    ],
)
def test_a_rare_flag_or_bin_has_no_sums_of_its_own(tmp_path, column, options, told):
    log = USUAL.with_columns(mark=pl.when(IS_THE_PATIENT).then(1000).otherwise(column))
    study = WholeStudy(tmp_path, log, secure=False, min_cell=5, **FIT | options)
    result = study.serve()
    assert sent_by_west(study, "moments")["td"]["b"][-1] == 0
    assert any(told in own for own in result.warnings)


def test_under_a_ridge_a_rare_combination_is_withheld(tmp_path):
    log = USUAL.with_columns(
        unit=pl.when(IS_THE_PATIENT).then(pl.lit("team 0")).otherwise("team"),
    )
    options = FIT | {"interactions": [["illness", "unit"]], "ridge": 1}
    assert "illness=illness 1:unit=team 0" in hftd.fit(log, **options).coefficients
    study = WholeStudy(tmp_path, log, secure=False, min_cell=5, **options)
    assert "illness=illness 1:unit=team 0" not in study.serve().coefficients
    assert sent_by_west(study, "occurring")["counts"].min() >= 5


def test_the_steps_that_one_long_episode_reaches_stay_at_the_site(tmp_path):
    long = pl.concat([USUAL.filter(IS_THE_PATIENT).head(1)] * 12).with_columns(
        step=pl.int_range(12), done=0
    )
    log = pl.concat([USUAL.remove(IS_THE_PATIENT), long], how="vertical_relaxed")
    study = WholeStudy(tmp_path, log, secure=False, min_cell=5, **FIT)
    study.serve()
    at_risk = sent_by_west(study, "moments")["everyone"]["by_step"]["table"][0]
    assert len(at_risk) == 5
    assert at_risk.min() >= 5


@pytest.mark.parametrize(
    ("log", "options", "reason"),
    [
        (USUAL, FIT | {"tiles": [MANY_TILES], "ridge": 1}, "fewer than 3 rows for each feature"),
        (USUAL, FIT | {"cluster": "team", "by": ["flag"]}, "by both cluster and 'flag'"),
        (USUAL.filter(pl.col("episode") < 4), FIT, "minimum of 5 episodes"),
    ],
)
def test_what_cannot_be_pooled_is_refused(tmp_path, log, options, reason):
    with pytest.raises(hftd.HftdError, match=reason):
        WholeStudy(tmp_path, log, min_cell=5, **options).serve()


def test_a_rare_action_is_refused_without_its_name(tmp_path):
    log = decision_log(30)
    action = EVALUATION["action"]
    log = log.with_columns(
        pl.when(IS_THE_PATIENT).then(pl.lit(RARE)).otherwise(action).alias(action)
    )
    study = WholeStudy(tmp_path, log, min_cell=5, **EVALUATION)
    with pytest.raises(hftd.HftdError, match="Merge rare actions"):
        study.serve()
    assert RARE not in everything_sent(study)
    assert RARE in study.notices("west")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), min_cell=st.integers(2, 8), episodes=st.integers(8, 40))
def test_after_pooling_no_level_combination_or_cluster_is_small(seed, min_cell, episodes):
    generator = np.random.default_rng(seed)
    log = small_log(seed, episodes, ["west"])
    levels = {name: np.minimum(generator.geometric(0.6, len(log)), 5) for name in "ab"}
    log = log.with_columns(**levels, team=pl.col("episode") * pl.col("episode") % 11)
    chosen = {"features": [], "categorical": ["a", "b"], "interactions": [["a", "b"]]}
    options, _ = fit_options(None, FIT | chosen | {"cluster": "team"})
    (read,), _ = read_logs({"west": log}, log_format(options))
    pooled, _ = without_small_cells(read, options, min_cell)
    a, b = (pooled.columns[name].codes for name in "ab")
    for codes in (a, b, 100 * a + b, pooled.clusters.codes):
        by_cell = pl.DataFrame({"cell": codes, "episode": pooled.episode}).group_by("cell")
        assert by_cell.agg(pl.n_unique("episode"))["episode"].min() >= min_cell


def test_a_preview_shows_what_a_study_then_sends_and_writes_nothing(tmp_path):
    study = WholeStudy(tmp_path, LOG, min_cell=5, **FIT | {"cluster": "team"})
    folder = study.folders["west"]
    before = sorted(folder.rglob("*"))
    preview = hftd.study.preview(folder)
    assert sorted(folder.rglob("*")) == before
    assert preview.names["illness"] == ["(rare)", "illness 0", "illness 1", "illness 2"]
    assert "Up to 5 episodes have a level that counts as (rare)." in preview.withheld
    assert preview.refusal is None

    study.serve()
    replies = [own.reply for own in study.exchanges if own.site == "west"]
    for name in preview.names["illness"] + preview.names["team"]:
        assert name in [word for _, word in leaves(replies) if isinstance(word, str)]
    asked = {query for own in study.exchanges for query in own.queries}
    assert {own["name"]: own["leaves"] for own in preview.queries} == {
        **dict.fromkeys(asked, "masked"),
        "vocabulary": "openly",
        "census": "not at all",
        "site-influences": "not at all",
    }


def test_a_preview_says_what_was_skipped(tmp_path):
    totals = pl.DataFrame({"site": "west", "illness": "Total"})
    log = pl.concat([LOG, totals], how="diagonal")
    preview = hftd.study.preview(WholeStudy(tmp_path, log, min_cell=5, **FIT).folders["west"])
    assert "Total" not in preview.names["illness"]
    assert any("Skipped, since they are no data" in warning for warning in preview.warnings)


def test_a_preview_says_why_the_site_would_refuse(tmp_path):
    study = WholeStudy(tmp_path, LOG, at_sites={"columns": ["x"]}, **FIT)
    done = command("study", "preview", study.folders["west"])
    assert done.returncode == 0, done.stderr
    assert "do not allow the column" in " ".join(done.stdout.split())
