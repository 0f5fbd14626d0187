"""A rule as a stored model: predictions, other logs, the command line and the report."""

import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rule_logs import BEST_GAIN, ROLES, STATES, STEPS, VISITS, late_effects, picked, visits

import hftd
from hftd.cli import app
from hftd.logs.fingerprints import Episodes, Fingerprints


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("rule") / "rule"
    hftd.learn(visits(3000), **VISITS, out=place)
    return place


def tried(folder, log, **options):
    return hftd.evaluate(log, **VISITS | options, policy={"new": f"rule:{folder}"})


def test_it_opens_as_it_was(folder):
    fresh = hftd.learn(visits(3000), **VISITS, threads=1)
    assert hftd.load(folder).to_dict() == fresh.to_dict()
    assert hftd.predict(folder, STATES).to_dict() == fresh.predict(STATES).to_dict()


def test_a_kept_row_has_an_empty_action_and_no_gain(folder):
    states = pl.DataFrame({"score": [-1.0, 1.0, 1.0], "ward": ["a", "b", "new"]})
    predicted = hftd.predict(folder, states, unseen="average")
    assert predicted.to_dict()["actions"] == ["no", "yes", None]
    table = pl.read_csv(io.BytesIO(predicted.to_csv()))
    assert table["action"].to_list() == ["no", "yes", None]
    assert table["gain"].to_list() == pytest.approx([0.5, 0.5, 0], abs=0.15)
    assert table["gain"][2] == 0


def test_other_logs_with_the_same_ids_can_try_it(folder):
    # The evaluation's features need not be the rule's.
    (policy,) = tried(folder, visits(3000, seed=1), features=["ward"]).policies
    assert policy.difference == pytest.approx(BEST_GAIN, abs=3 * policy.difference_se)


@pytest.mark.parametrize(
    "changed",
    [
        lambda log: log,
        lambda log: log.reverse().with_columns(
            pl.col("score").round(6), pl.col("drug").str.to_uppercase()
        ),
        lambda log: pl.concat([log.head(100), visits(3000, seed=1).slice(100)]),
        lambda log: log.with_columns(pl.col("id") + 10**6, site=pl.lit("one")),
    ],
    ids=["same", "saved otherwise", "a few among others", "renumbered"],
)
def test_it_refuses_its_own_episodes(folder, changed):
    with pytest.raises(hftd.InputError, match="was learned on about"):
        tried(folder, changed(visits(3000)))


def test_episodes_that_repeat_by_chance_are_not_its_own(tmp_path):
    options = STEPS | {"features": ["ward"], "horizon": 3}
    hftd.learn(late_effects(900), **options, cost={"yes": 0.1}, out=tmp_path / "rule")
    policy = {"new": f"rule:{tmp_path / 'rule'}"}
    result = hftd.evaluate(late_effects(900, seed=1), **options, policy=policy)
    (new,) = result.policies
    assert new.difference == pytest.approx(1.75, abs=3 * new.difference_se)
    assert "--cost yes=0.1" in result.warnings[0]
    with pytest.raises(hftd.InputError, match="was learned on about 900"):
        hftd.evaluate(late_effects(900), **options | {"horizon": 2}, policy=policy)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 5, 300, 2**60]), st.sampled_from([2, 40, 2**60]))
def test_fingerprints_tell_the_same_episodes_from_others_of_their_kind(seed, states, courses):
    generator = np.random.default_rng(seed)

    def drawn():
        first, course = (
            generator.integers(count, size=500, dtype=np.uint64) for count in (states, courses)
        )
        return Episodes(np.arange(1, 501, dtype=np.uint64), first, course % np.uint64(2), course)

    known = drawn()
    assert Fingerprints.of(known).recognised(known) == 500
    assert Fingerprints.of(known).recognised(drawn()) == 0


def test_what_is_no_rule_or_has_other_levels_is_refused(folder, tmp_path):
    log = visits(200, seed=1)
    hftd.fit(log, **{key: VISITS[key] for key in VISITS if key != "action"}, out=tmp_path / "fit")
    with pytest.raises(hftd.InputError, match="not a learned rule"):
        tried(tmp_path / "fit", log)
    with pytest.raises(hftd.InputError, match="knows none of the levels of 'ward'"):
        tried(folder, log.with_columns(pl.col("ward") + "x"))


def test_interrupted_work_ends_as_it_would_have(tmp_path):
    def interrupt(done, total):
        if done > 0.2 * total:
            raise KeyboardInterrupt

    visits(600).write_csv(tmp_path / "log.csv")
    with pytest.raises(KeyboardInterrupt):
        hftd.learn(tmp_path / "log.csv", **VISITS, simple=1, out=tmp_path / "a", progress=interrupt)
    whole = hftd.learn(tmp_path / "log.csv", **VISITS, simple=1)
    assert hftd.resume(tmp_path / "a").to_dict() == whole.to_dict()
    assert picked(hftd.load(tmp_path / "a")).tolist() == picked(whole).tolist()


def test_the_report_says_what_the_rule_does_and_keeps_names_as_text(tmp_path):
    name = "=<b>$yes$</b>"
    log = visits(1500).with_columns(pl.col("drug").replace("yes", name))
    result = hftd.learn(log, **ROLES, features=["score"], simple=1, out=tmp_path / "rule")
    page = hftd.report(tmp_path / "rule").read_text()
    for text in ("Is there a better rule?", "gain is that of the procedure", "at each site"):
        assert text in page
    assert "<b>" not in page
    assert "hftd learn DATA" in page
    assert "--learn" not in page
    assert {"departures", "places", "sites"} <= {
        path.stem for path in (tmp_path / "rule").glob("*.png")
    }
    assert f",'{name}," in result.predict(STATES).to_csv().decode()


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    visits(1500).write_csv("log.csv")
    roles = [word for key, value in ROLES.items() for word in (f"--{key}", str(value))]
    further = ["--features", "score", "--cost", "yes=0.5", "--simple", "1", "--out", "rule"]
    learned = printed(capsys, "learn", "log.csv", *roles, *further, "--json")
    assert learned["value"] - learned["logged_value"] == pytest.approx(learned["difference"])
    assert (learned["verdict"], learned["options"]["cost"]) == ("better", {"yes": 0.5})
    predicted = printed(capsys, "predict", "rule", "log.csv", "--json")
    assert set(predicted["actions"]) == {"no", "yes"}
    assert len(predicted["gains"]) == 1500


def printed(capsys, *words):
    assert not app.main(list(words), standalone_mode=False)
    return json.loads(capsys.readouterr().out)
