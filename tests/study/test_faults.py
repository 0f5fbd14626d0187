"""The coordinator and real site desks, joined by a faulty stand-in for Flower's grid."""

import json
import threading
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from known import SMALL_FIT, small_log

import hftd
from hftd.fitting.coordinator import coordinate
from hftd.fitting.protocol import Regroup
from hftd.logs.options import FitOptions
from hftd.storage.checkpoints import Checkpoint
from hftd.study.settings import SiteSettings, StudySettings
from hftd.study.site_desk import SiteDesk

LOG, NAMES = small_log(episodes=15), ["north", "south", "west"]


class Grid:
    """`tamper` gets west's step and its round, and returns a reply, or None for silence."""

    def __init__(self, folders, tamper):
        self.folders, self.tamper, self.online = folders, tamper, {0, 1, 2}
        self.replies, self.rounds = {}, 0

    def get_node_ids(self):
        return self.online

    def push_messages(self, messages):
        from hftd.study import wire

        ((content, node),) = messages
        header, request = (wire.unpacked(content, part) for part in ("header", "request"))
        setup = wire.unpacked(content, "setup") if "setup" in content else None
        reply = SiteDesk(self.folders[node]).reply(header["query"], header["key"], setup, request)
        self.rounds += header["query"] == "step" and node == 0
        if header["query"] == "step" and node == 2:
            reply = self.tamper(reply, self.rounds)
        answer = reply and SimpleNamespace(content=wire.packed(reply=reply), has_error=bool)
        self.replies[str(node)] = answer
        return [str(node)]

    def pull_messages(self, tickets):
        return [self.replies[ticket] for ticket in tickets if self.replies[ticket]]


@pytest.fixture
def study(tmp_path, monkeypatch):
    from hftd.study import remote_sites

    monkeypatch.setattr(remote_sites, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(
        remote_sites, "FlowerMessage", lambda content, node, *_, **__: (content, node)
    )

    def make(tamper=lambda reply, _: reply, quorum=2, log=LOG, west=None, **options):
        for name in NAMES:
            (tmp_path / name / "state").mkdir(parents=True, exist_ok=True)
            log.filter(pl.col("site") == name).write_csv(tmp_path / name / "log.csv")
            own = {
                "name": name,
                "coordinator": "",
                "columns": LOG.columns,
                "data": str(tmp_path / name / "log.csv"),
            }
            settings = SiteSettings.checked(own | (west or {}) if name == "west" else own)
            (tmp_path / name / "state/settings.json").write_text(settings.model_dump_json())
        limits = {
            "port": 1,
            "quorum": quorum,
            "deadline": 2.0,
            "wait": 0.01,
            "sites": dict.fromkeys(NAMES, ""),
            "fit": {},
        }
        grid = Grid([tmp_path / name for name in NAMES], tamper)
        sites = remote_sites.RemoteSites(
            grid, {n: i for i, n in enumerate(NAMES)}, StudySettings.checked(limits), print
        )
        settings = FitOptions.checked(SMALL_FIT | options)
        return SimpleNamespace(
            grid=grid,
            fit=lambda checkpoint=None: coordinate(sites, settings, checkpoint or Checkpoint()),
        )

    return make


def pooled(log=LOG):
    return pytest.approx(hftd.fit(log, **SMALL_FIT, method="lstd").start_value, rel=1e-3)


@pytest.mark.parametrize("method", ["hftd-cv", "hftd", "fedtd", "lstd"])
def test_every_method_gives_the_in_process_model(study, method):
    options = {"method": method, "rounds": 4, "personalize": True}
    deployed, local = (
        study(**options).fit().to_dict(),
        hftd.fit(LOG, **SMALL_FIT, **options).to_dict(),
    )
    # Deployed sites withhold their small calibration bins.
    assert (
        min(b["rows"] for b in deployed.pop("calibration"))
        >= 10
        > local.pop("calibration")[0]["rows"]
    )
    assert deployed == local


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"change": np.full(5, np.nan)}, "NaN"),
        ({"change": np.zeros(4)}, "wrong shape"),
        ({"change": "text"}, "wrong shape"),
        ({"steps": 10**9}, "counts 1000000000 local steps"),
        ({"steps": 0}, "counts 0 local steps"),
        (None, "missed the deadline"),
    ],
)
def test_a_bad_or_missing_reply_is_left_out_and_its_site_named(study, change, reason):
    result = study(lambda reply, round_: reply if round_ != 2 else change and reply | change).fit()
    (warning,) = result.warnings
    assert "'west'" in warning
    assert reason in warning
    assert result.start_value == pooled()


def test_a_reply_that_hangs_half_sent_holds_up_nobody_else(study, monkeypatch):
    stuck = study()
    pull, released = stuck.grid.pull_messages, threading.Event()

    def hanging(tickets):
        if "1" in tickets and stuck.grid.rounds == 2:
            released.wait(30)
        return pull(tickets)

    monkeypatch.setattr(stuck.grid, "pull_messages", hanging)
    (warning,) = stuck.fit().warnings
    released.set()
    assert warning == "Site 'south' was left out of 1 exchange(s): it missed the deadline."


def test_below_the_quorum_it_stops_and_goes_on_from_its_checkpoint(study, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", True)
    checkpoint = Checkpoint(tmp_path / "fit.npz", forgiving=True)
    with pytest.raises(hftd.HftdError, match=r"quorum of 3\. Site 'west': it missed the deadline"):
        study(lambda reply, round_: reply if round_ < 4 else None, quorum=3).fit(checkpoint)
    (tmp_path / "west/state/prepared.npz").unlink()
    restarted, expected = study(quorum=3), hftd.fit(LOG, **SMALL_FIT)
    assert restarted.fit(checkpoint).coefficients == expected.coefficients
    assert restarted.grid.rounds == expected.rounds - 3


def test_a_late_site_is_taken_in(study, monkeypatch):
    late = study()
    monkeypatch.setattr(
        late.grid, "get_node_ids", lambda: {0, 1} if late.grid.rounds < 2 else {0, 1, 2}
    )
    with pytest.raises(Regroup):
        late.fit()
    assert late.fit().start_value == pooled()


@pytest.mark.parametrize(
    ("west", "reason"),
    [
        ({"min_episodes": 16}, "fewer than its minimum of 16 episodes"),
        ({"columns": ["reward"]}, "do not allow the column"),
    ],
)
def test_a_site_keeps_to_its_own_settings(study, tmp_path, west, reason):
    result = study(west=west).fit()
    assert reason in result.warnings[0]
    assert result.start_value == pooled(LOG.filter(pl.col("site") != "west"))
    (entry,) = map(json.loads, (tmp_path / "west/sent.jsonl").read_text().splitlines())
    assert list(entry["sent"]) == ["refused"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"cluster": "episode"}, "by cluster"), ({"holdout": "episode=3"}, "holdout")],
)
def test_small_groups_are_refused(study, options, reason):
    with pytest.raises(hftd.HftdError, match=reason):
        study(**options).fit()


def test_a_bad_cell_is_shown_at_its_site_alone(study, tmp_path):
    spoiled = LOG.with_columns(LOG["x"].cast(pl.String).scatter(len(LOG) - 1, "private"))
    result = study(log=spoiled).fit()
    assert "cannot use its file" in result.warnings[0]
    assert "private" in (tmp_path / "west/state/notice.txt").read_text()
    assert "private" not in (tmp_path / "west/sent.jsonl").read_text()
