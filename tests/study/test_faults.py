"""The coordinator and real responders, joined by a faulty stand-in for Flower's grid."""

import json
import shutil
import threading
from types import SimpleNamespace

import known
import numpy as np
import polars as pl
import pytest
from decision_logs import EVALUATION, decision_log, figures
from documented import reward_by_level
from known import ROOT, small_log

import hftd
from hftd.engine.stepper import compile_steppers
from hftd.site.setup import Setup
from hftd.site.systems.sparse_operator import compile_kernels
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.jobs import Resources
from hftd.study import remote_sites
from hftd.study.plans import note_as_previewed
from hftd.study.remote_sites import RemoteSites
from hftd.study.responder import Responder
from hftd.study.settings import SiteSettings, StudySettings
from hftd.study.site_state import SiteState
from hftd.tasks.catalogue import task_for
from hftd.tasks.configuration import fit_options

LOG = small_log(episodes=15)
SMALL_FIT = known.SMALL_FIT | {"method": "hftd-cv"}
NAMES = ["north", "south", "west"]


class Grid:
    """`tamper` gets west's update and its round, and returns an update, or None for silence."""

    def __init__(self, folders, tamper):
        self.folders = folders
        self.tamper = tamper
        self.online = {0, 1, 2}
        self.replies = {}
        self.rounds = 0

    def get_node_ids(self):
        return self.online

    def push_messages(self, messages):
        from hftd.study.flower import wire

        ((content, node),) = messages
        request = wire.unpacked(content)
        reply = Responder(self.folders[node]).reply(request)
        is_step = request["queries"][0][0] in ("step", "multiply")
        self.rounds += is_step and node == 2
        if is_step and node == 2:
            update = self.tamper(reply["parts"][0], self.rounds)
            reply = None if update is None else {"parts": [update]}
        answer = reply and SimpleNamespace(content=wire.packed(reply), has_error=bool)
        self.replies[str(node)] = answer
        return [str(node)]

    def pull_messages(self, tickets):
        return [self.replies[ticket] for ticket in tickets if self.replies[ticket]]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Its sums are open, and its sites withhold nothing."""
    from hftd.study.flower import link

    compile_steppers()  # As `join` does, so that no deadline passes meanwhile.
    monkeypatch.setattr(link, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(remote_sites, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(link, "FlowerMessage", lambda content, node, *_, **__: (content, node))

    def make(tamper=lambda update, _: update, log=LOG, west=None, wait=20, **options):
        for name in NAMES:
            (tmp_path / name).mkdir(exist_ok=True)
            log.filter(pl.col("site") == name).write_csv(tmp_path / name / "log.csv")
            own = {"name": name, "coordinator": "", "columns": log.columns, "cluster_sums": True}
            own |= {"data": str(tmp_path / name / "log.csv"), "secure": False}
            own |= {"min_cell": 1, "min_episodes": 1}
            own |= (west or {}) if name == "west" else {}
            SiteState(tmp_path / name).begin(SiteSettings.checked(own))
        timing = {"secure": False, "deadline": 2.0, "wait": wait}
        settings = StudySettings.checked(timing | {"sites": dict.fromkeys(NAMES, ""), "fit": {}})
        grid = Grid([tmp_path / name for name in NAMES], tamper)
        nodes = {name: node for node, name in enumerate(NAMES)}
        told = []
        sites = RemoteSites(link.FlowerLink(grid, nodes, told.append), settings, told.append)
        checked, _ = fit_options(None, options if "policy" in options else SMALL_FIT | options)

        def fit(checkpoint=None, options=checked):
            for name in NAMES:
                note_as_previewed(tmp_path / name, options)
            return (
                task_for(options)
                .run(sites, options, Resources(checkpoint=checkpoint or Checkpoint()))
                .result
            )

        return SimpleNamespace(grid=grid, sites=sites, options=checked, fit=fit, told=told)

    return make


def pooled(log=LOG):
    return pytest.approx(hftd.fit(log, **known.SMALL_FIT, trace=0).start_value, rel=1e-3)


def findings(result):
    """All but the account of the files, which stays at the sites, and the cost of counting."""
    fields = result.to_dict()
    del fields["reading"]["files"], fields["exchanges"], fields["bytes_sent"], fields["lstd_bytes"]
    fields["notes"] = [note for note in fields["notes"] if "fewer bytes" not in note]
    return fields


def record(folder):
    return [json.loads(line) for line in (folder / "sent.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("method", ["hftd-cv", "hftd", "fedtd", "scafflsa", "fedhsa", "lstd"])
def test_every_method_gives_the_in_process_model(study, method):
    options = {"method": method, "rounds": 4, "personalize": True}
    deployed = findings(study(**options).fit())
    local = findings(hftd.fit(LOG, **SMALL_FIT | options))
    assert deployed == local


def periods(episodes):
    return small_log(episodes=episodes).with_columns(
        step=(pl.col("step") + 1) * 1.5, done=pl.col("done") * (pl.col("episode") % 5 > 0)
    )


SURVIVAL = {"order": None, "stop": "step", "rate": 1, "horizon": 5, "by": ["flag"], "trace": 0.5}


def test_time_groups_and_traces_work_as_in_one_process(study, tmp_path):
    options = SURVIVAL | {"rounds": 3, "weights": "sites", "reference": {"flag": 1}}
    deployed = study(log=periods(30), **options)
    assert findings(deployed.fit()) == findings(hftd.fit(periods(30), **SMALL_FIT | options))


def test_a_new_sum_waits_for_the_guard_and_needs_nothing_more(study, tmp_path):
    remote = study(method="lstd")
    remote.fit()
    expected = dict(LOG.group_by("ward").agg(pl.sum("reward")).rows())
    assert reward_by_level(remote.sites, "ward") == pytest.approx(expected)
    entry = record(tmp_path / "west")[-1]
    assert entry["query"] == "reward-by-level"
    assert entry["sent"]["names"] == ["b", "c", "café"]
    remote.sites.announce(Setup(remote.options))
    with pytest.raises(hftd.HftdError, match="before their cells were counted"):
        reward_by_level(remote.sites, "ward")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"direction": np.full(5, np.nan)}, "NaN"),
        ({"direction": np.zeros(4)}, "wrong shape"),
        ({"direction": "text"}, "wrong shape"),
        ({"steps": 10**9}, "counts 1000000000 local steps"),
        ({"steps": 0}, "counts 0 local steps"),
        (None, "missed the deadline"),
    ],
)
def test_a_site_whose_reply_is_bad_or_missing_is_named_and_asked_again(study, change, reason):
    def tamper(update, round_number):
        return update if round_number != 2 else change and update | change

    disturbed = study(tamper)
    assert findings(disturbed.fit()) == findings(hftd.fit(LOG, **SMALL_FIT))
    assert disturbed.told[-1].startswith("Waiting for site 'west'")
    assert reason in disturbed.told[-1]


def test_a_site_whose_replies_stay_bad_stops_the_study(study):
    with pytest.raises(hftd.HftdError, match="lacks site 'west': its reply was rejected"):
        study(lambda update, _: update | {"steps": 0}).fit()


def test_the_sites_that_are_waited_for_are_named(study, monkeypatch):
    monkeypatch.setattr("hftd.study.flower.link.PATIENCE", 0.2)
    late = study(lambda update, number: None if number == 1 else update, rounds=1)
    arrivals = iter([{0}, {0}, {0, 1}])
    monkeypatch.setattr(late.grid, "get_node_ids", lambda: next(arrivals, {0, 1, 2}))
    late.fit()
    assert late.told[:3] == [
        "Waiting for these sites to join: south, west.",
        "Waiting for these sites to join: west.",
        "All sites have joined.",
    ]
    assert "Waiting for the replies of: west." in late.told


def test_a_message_that_flower_turns_away_as_too_large_is_called_that(study, monkeypatch):
    refused = study()
    monkeypatch.setattr(refused.grid, "push_messages", lambda messages: [])
    with pytest.raises(hftd.HftdError, match="the message to it is too large, at"):
        refused.fit()


def test_a_reply_that_hangs_half_sent_is_asked_for_again(study, monkeypatch):
    stuck = study()
    pull = stuck.grid.pull_messages
    released = threading.Event()

    def hanging(tickets):
        if "1" in tickets and stuck.grid.rounds == 2 and "deadline" not in stuck.told[-1]:
            released.wait(30)
        return pull(tickets)

    monkeypatch.setattr(stuck.grid, "pull_messages", hanging)
    assert stuck.fit().coefficients == hftd.fit(LOG, **SMALL_FIT).coefficients
    released.set()
    assert stuck.told[-1] == "Waiting for site 'south': it missed the deadline."


@pytest.fixture
def stopped(study, tmp_path, monkeypatch):
    """The checkpoint of a study that lost a site in round 4."""
    monkeypatch.setattr(Checkpoint, "due", True)
    checkpoint = Checkpoint(tmp_path / "fit.npz", forgiving=True)
    with pytest.raises(hftd.HftdError, match="lacks site 'west': it missed the deadline"):
        study(lambda update, number: update if number < 4 else None, wait=0.5).fit(checkpoint)
    return checkpoint


def test_without_a_site_it_stops_and_goes_on_from_its_checkpoint(study, stopped, tmp_path):
    (tmp_path / "west/state/prepared.npz").unlink()
    restarted = study()
    expected = hftd.fit(LOG, **SMALL_FIT)
    assert restarted.fit(stopped).coefficients == expected.coefficients
    assert restarted.grid.rounds == expected.rounds - 3


def test_it_goes_on_after_a_site_has_lost_its_state(study, stopped, tmp_path):
    shutil.rmtree(tmp_path / "west/state")
    result = study().fit(stopped)
    assert result.gaps[:4] == hftd.fit(LOG, **SMALL_FIT).gaps[:4]
    assert result.converged
    assert result.start_value == pooled()


def test_it_starts_afresh_if_a_sites_file_has_changed(study, stopped):
    changed = LOG.with_columns(LOG["reward"].scatter(0, LOG["reward"][0] + 1e-9))
    restarted = study(log=changed)
    assert restarted.fit(stopped).rounds == restarted.grid.rounds


def test_a_checkpoint_of_release_1_hands_each_site_its_correction(study, tmp_path):
    stored = ROOT / "tests/stored/1"
    path = shutil.copy(stored / "interrupted-fit/checkpoints/fit.npz", tmp_path)
    remote = study(log=pl.read_csv(stored / "log.csv"))
    options, _ = fit_options(stored / "fit/config.toml", {})
    result = remote.fit(Checkpoint(tmp_path / path, forgiving=True), options)
    np.testing.assert_allclose(result.gaps, hftd.load(stored / "fit").gaps, rtol=1e-6)
    assert remote.grid.rounds == result.rounds - 6


def test_a_record_of_earlier_studies_is_kept_whole(study, tmp_path):
    remote = study(method="lstd")
    shutil.copy(ROOT / "tests/stored/9/sent.jsonl", tmp_path / "west")
    earlier = record(tmp_path / "west")
    remote.fit()
    entries = record(tmp_path / "west")
    assert list(dict.fromkeys(entry["version"] for entry in earlier)) == [1, 2, 3, 4, 5, 6, 7]
    assert earlier[:6] == record(ROOT / "tests/stored/8")
    assert earlier[:5] == record(ROOT / "tests/stored/7")
    assert earlier[:4] == record(ROOT / "tests/stored/4")
    assert earlier[:3] == record(ROOT / "tests/stored/3")
    assert earlier[:2] == record(ROOT / "tests/stored/2")
    assert entries[: len(earlier)] == earlier
    described = next(entry for entry in entries[len(earlier) :] if entry["query"] == "describe")
    assert described["sent"].keys() >= earlier[6]["sent"].keys()
    assert entries[len(earlier)].keys() == earlier[0].keys()


@pytest.mark.parametrize(
    ("west", "reason"),
    [
        ({"min_episodes": 16}, "fewer than its minimum of 16 episodes"),
        ({"columns": ["reward"]}, "do not allow the column"),
        ({"cluster_sums": False}, "do not allow sums by cluster"),
        ({"secure": True}, "allow only a study with masks"),
    ],
)
def test_a_site_keeps_to_its_own_settings(study, tmp_path, west, reason):
    with pytest.raises(hftd.HftdError, match=f"lacks site 'west': it refused, since .*{reason}"):
        study(west=west, cluster="episode").fit()
    (entry,) = record(tmp_path / "west")
    assert list(entry["sent"]) == ["refused"]


@pytest.mark.parametrize("request_", [{"protocol": 1}, {"queries": 3}, {"unheard_of": True}])
def test_a_site_refuses_what_it_does_not_understand(study, tmp_path, request_):
    study()
    assert "versions of hftd may differ" in Responder(tmp_path / "west").reply(request_)["refused"]
    assert len(record(tmp_path / "west")) == 1


def test_a_failure_is_recorded_and_its_details_stay(study, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("private")

    remote = study()
    monkeypatch.setattr("hftd.site.site.Site.answers", fail)
    with pytest.raises(hftd.HftdError, match=r"'west': it could not answer\."):
        remote.fit()
    assert [(own["query"], own["sent"]) for own in record(tmp_path / "west")] == [
        ("introduce", {})
    ] * 3
    assert "private" in (tmp_path / "west/state/notice.txt").read_text()


def test_numbers_at_one_site_and_text_at_another_are_named(study):
    coded = pl.when(pl.col("site") == "west").then(pl.lit("1")).otherwise("ward")
    with pytest.raises(hftd.InputError, match="numbers at site 'west' but text at site 'north'"):
        study(log=LOG.with_columns(ward=coded)).fit()


def at_west(log, **columns):
    changed = log.filter(site="west").with_columns(**columns)
    return pl.concat([log.filter(pl.col("site") != "west"), changed], how="vertical_relaxed")


def test_sites_that_never_meet_agree_on_their_levels(study, tmp_path):
    options = {"method": "lstd", "categorical": ["step"], "by": ["flag"], "cluster": "episode"}
    log = small_log(episodes=40)
    spelled = at_west(
        log,
        step=pl.format("0{}", "step"),
        flag=pl.col("flag").replace_strict({0: "No", 1: "Yes"}),
        episode=pl.format("00{}", "episode"),
    )
    deployed = study(log=spelled, **options)
    result = deployed.fit()
    clean = hftd.fit(log, **SMALL_FIT | options)
    assert result.coefficients == pytest.approx(clean.coefficients)
    assert result.start_value_se == pytest.approx(clean.start_value_se)
    assert [group.episodes for group in result.groups] == [own.episodes for own in clean.groups]
    assert result.warnings == clean.warnings


def test_levels_that_may_be_the_same_are_named_with_their_sites(study):
    coded = at_west(LOG, ward=pl.col("ward").rank("dense"))
    options = {"method": "lstd", "categorical": ["ward"]}
    with pytest.raises(hftd.InputError, match="'ward' has '1', '2', '3' at site 'west', but 'b'"):
        study(log=coded, **options).fit()
    own = {"recode": {"ward": {"1": "b", "2": "c", "3": "café"}}}
    result = study(log=coded, west=own, **options).fit()
    assert result.coefficients == pytest.approx(hftd.fit(LOG, **SMALL_FIT | options).coefficients)


def test_only_a_sites_own_settings_recode_its_cells(study, tmp_path):
    vast = {"reward": {str(LOG["reward"][0]): "1e12"}}
    with pytest.raises(hftd.HftdError, match="only they may change a cell"):
        study(method="lstd", recode=vast).fit()
    folders = hftd.study.init(tmp_path / "new", NAMES, **SMALL_FIT, recode=vast)
    assert SiteSettings.read(folders["north"], "log.csv").recode == vast


def test_sites_in_two_currencies_are_refused(study):
    sign = pl.when(site="west").then(pl.lit("€")).otherwise(pl.lit("$"))
    with pytest.raises(hftd.InputError, match="but in € at site 'west'"):
        study(log=LOG.with_columns(reward=pl.format("{}{}", sign, "reward")), method="lstd").fit()


def test_a_sites_doubt_reaches_the_result_without_its_cells(study, tmp_path):
    late = pl.when(episode=0, step=0).then(1).when(episode=0, step=1).then(0).otherwise("step")
    options = {"method": "lstd", "terminal": None, "ends": "terminal"}
    result = study(log=at_west(LOG, step=late), **options).fit()
    assert "may have been misread: column 'step' at site 'west'" in result.warnings[0]
    notice = (tmp_path / "west/state/notice.txt").read_text()
    assert "log.csv: CSV, UTF-8" in notice
    assert "log.csv, row 2: the rows are mostly in sequence" in notice
    assert "row 2" not in (tmp_path / "west/sent.jsonl").read_text()


def test_a_bad_cell_is_shown_at_its_site_alone(study, tmp_path):
    spoiled = LOG.with_columns(LOG["x"].cast(pl.String).scatter(len(LOG) - 1, "private"))
    with pytest.raises(hftd.HftdError, match="'west': it refused, since it cannot use its file"):
        study(log=spoiled).fit()
    assert "private" in (tmp_path / "west/state/notice.txt").read_text()
    assert "private" not in (tmp_path / "west/sent.jsonl").read_text()


WIDE = {"method": "hftd-wide", "ridge": 2, "interactions": [["ward", "step"]]}
WIDE["categorical"] = ["step"]


@pytest.fixture
def wide_study(study, tmp_path, monkeypatch):
    """Its sites withhold nothing, and most features lie outside the block."""
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 4)
    compile_kernels()

    def make(*arguments, **options):
        return study(*arguments, **WIDE | options)

    return make


@pytest.mark.parametrize("method", ["hftd-wide", "lstd"])
def test_a_ridge_is_chosen_and_fitted_as_in_one_process(wide_study, method, tmp_path):
    options = WIDE | {"method": method, "ridge": "auto", "holdout": 0.3, "by": ["flag"]}
    deployed = wide_study(**options).fit()
    local = hftd.fit([tmp_path / name / "log.csv" for name in NAMES], **SMALL_FIT | options)
    assert findings(deployed) == findings(local)
    assert deployed.model.to_dict() == local.model.to_dict()


def narrower(sums):
    products = sums["model"]["products"]
    return {"model": sums["model"] | {"products": products | {"values": products["values"][:, 1:]}}}


def out_of_range(sums):
    products = sums["model"]["products"]
    return {"model": sums["model"] | {"products": products | {"rows": products["rows"] + 99}}}


@pytest.mark.parametrize("spoil", [lambda _: None, narrower, out_of_range])
def test_a_site_that_spoils_a_wide_exchange_is_asked_again(wide_study, spoil):
    result = wide_study(lambda sums, number: spoil(sums) if number == 2 else sums).fit()
    expected = hftd.fit(LOG, **SMALL_FIT | WIDE)
    assert result.coefficients == expected.coefficients
    assert result.warnings == expected.warnings


def test_a_wide_fit_goes_on_from_its_checkpoint(wide_study, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", True)
    checkpoint = Checkpoint(tmp_path / "fit.npz", forgiving=True)
    with pytest.raises(hftd.HftdError, match="lacks site 'west'"):
        wide_study(lambda sums, number: sums if number < 4 else {}).fit(checkpoint)
    undisturbed = wide_study()
    expected = undisturbed.fit()
    restarted = wide_study()
    assert restarted.fit(checkpoint).coefficient_se == expected.coefficient_se
    assert restarted.grid.rounds == undisturbed.grid.rounds - 3


@pytest.mark.parametrize(
    "options",
    [
        {"propensity": None, "by": ["state"], "cluster": "team"},
        {"method": "hftd-wide", "ridge": 1.0, "policy": {"any": "uniform"}},
    ],
)
def test_an_evaluation_is_the_one_in_process(study, options):
    compile_kernels()
    log = decision_log(60, lost=0.1).with_columns(pl.col("site").replace("east", "south"))
    remote = study(log=log, **EVALUATION | options)
    expected = hftd.evaluate(log, **EVALUATION | options)
    found = remote.fit()
    assert figures(found) == pytest.approx(figures(expected), rel=1e-9)
    assert found.warnings == expected.warnings


def test_a_site_keeps_a_candidates_column_to_itself_unless_it_allows_it(study):
    log = decision_log(30).with_columns(pl.col("site").replace("east", "south"))
    allowed = {"columns": [name for name in log.columns if name != "best"]}
    with pytest.raises(hftd.HftdError, match="do not allow the column 'best'"):
        study(log=log, west=allowed, **EVALUATION).fit()


def test_a_study_refuses_a_python_function(tmp_path):
    with pytest.raises(hftd.InputError, match="column:COL"):
        hftd.study.init(tmp_path / "study", NAMES, **EVALUATION | {"policy": {"new": len}})
