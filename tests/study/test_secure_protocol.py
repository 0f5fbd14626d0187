"""What the coordinator of a secure study receives, and what sites do if it asks for more."""

import copy
import itertools
import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from decision_logs import EVALUATION, decision_log
from known import SMALL_FIT, leaves, small_log
from scipy import stats
from whole_study import Killed, WholeStudy, amend

import hftd
from hftd.protocol import fixed_point, masks
from hftd.settings.table import read_toml
from hftd.storage.checkpoints import Checkpoint
from hftd.study.envelopes import message_digest

LOG = small_log(episodes=20, sites=["east", "north", "south", "west"])
IN_ROUNDS = SMALL_FIT | {"method": "hftd-cv", "rounds": 4}
WIDE = SMALL_FIT | {"method": "hftd-wide", "ridge": 2, "interactions": [["ward", "step"]]}
WIDE["categorical"] = ["step"]
KINDS = {
    "narrow": (LOG, IN_ROUNDS | {"by": ["flag"], "holdout": 0.3, "personalize": True}),
    "wide": (LOG, WIDE),
    "evaluation": (decision_log(40, lost=0.1), EVALUATION | {"propensity": None}),
}


@pytest.fixture(autouse=True)
def most_features_lie_outside_the_block(monkeypatch):
    monkeypatch.setattr("hftd.td.wide_system.BLOCK_FEATURES", 4)


def masked_exchanges(study):
    return [own for own in study.exchanges if own.reply["masked"]]


def integers(exchange):
    return exchange.reply["masked"]["integers"]


def open_numbers(exchanges):
    """All in the replies that is not text, and not a masked integer."""
    found = set()
    for exchange in exchanges:
        for _, value in leaves(exchange.reply | {"masked": None}):
            if not isinstance(value, str | None):
                found.update(np.ravel(value).tolist())
    return found


def decoded(exchanges):
    full, short = map(fixed_point.total, zip(*map(integers, exchanges), strict=True))
    return [*fixed_point.to_fractions(full), *map(Fraction, fixed_point.to_floats(short))]


@pytest.mark.parametrize("kind", KINDS)
def test_the_coordinator_receives_nothing_but_names_and_noise(tmp_path, kind):
    log, options = KINDS[kind]
    study = WholeStudy(tmp_path, log, **options)
    study.serve()
    # Only a return that many episodes share is named, as a bound.
    # A site also tells its min_cell, and answers some questions with yes or no.
    assert open_numbers(study.exchanges) <= {0.0, 1.0}
    sent = [own for one in study.exchanges for _, own in leaves(one.reply["parts"])]
    words = {own for own in sent if isinstance(own, str)}
    assert not any("/" in word for word in words), "An exact sum is written as a fraction."

    # With fresh keys, this fails by chance once in 10⁹ runs.
    for site in study.folders:
        sent = [own for one in masked_exchanges(study) if one.site == site for own in integers(one)]
        every_byte = np.concatenate([own.ravel() for own in sent]).view(np.uint8)
        top_byte = np.concatenate([own[-1] >> 24 for own in sent])
        for some in (every_byte, top_byte):
            assert stats.chisquare(np.bincount(some, minlength=256)).pvalue > 1e-10


def test_only_the_whole_rosters_total_decodes(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)
    study.serve()
    plain = WholeStudy(tmp_path / "plain", LOG, secure=False, **SMALL_FIT)
    plain.serve()
    sums = [own.reply["parts"][0]["td"]["b"] for own in plain.exchanges if "moments" in own.queries]
    assert set(sums[0]) <= open_numbers(plain.exchanges)

    replies = [own for own in study.exchanges if "moments" in own.queries]
    for total in np.sum(sums, axis=0):
        assert any(own == pytest.approx(total, rel=1e-12) for own in map(float, decoded(replies)))
    for size in (1, 2, 3):
        for some in itertools.combinations(replies, size):
            assert min(map(abs, decoded(some))) > 1e20


@pytest.fixture
def paused(tmp_path):
    """A study whose coordinator has died, with its last request to site 'west'."""
    study = WholeStudy(tmp_path, LOG, **IN_ROUNDS)

    def die(exchange):
        if exchange.site == "west" and exchange.queries == ["step"]:
            raise Killed

    study.on_the_way = die
    with pytest.raises(Killed):
        study.serve()
    study.request = copy.deepcopy(study.exchanges[-1].request)
    return study


def refusal(study, request):
    reply = study.ask("west", request)
    assert not (reply["parts"] or reply["masked"])
    assert json.loads(study.record("west").splitlines()[-1])["sent"] == {
        "refused": reply["refused"]
    }
    return reply["refused"]


def without(request, *absent):
    masking = request["masking"]
    roster = {name: peer for name, peer in masking["roster"].items() if name not in absent}
    later = {"sites": list(roster), "roster": roster, "exchange": masking["exchange"] + 1}
    return request | {"masking": masking | later}


def test_asked_the_same_again_a_site_sends_the_same_bytes(paused):
    first = paused.exchanges[-1]
    # Its answer would now be another.
    LOG.filter(site="east").write_parquet(paused.folders["west"] / "log.parquet")
    again = paused.ask("west", paused.request)["masked"]["integers"]
    assert [own.tobytes() for own in again] == [own.tobytes() for own in integers(first)]


def test_a_site_refuses_a_second_answer_under_one_mask(paused):
    earlier = paused.request | {"masking": paused.request["masking"] | {"exchange": 1}}
    assert "used the masks of this exchange" in refusal(paused, earlier)
    _, fields = paused.request["queries"][0]
    fields["theta"] = fields["theta"] + 1
    assert "used the masks of this exchange" in refusal(paused, paused.request)


def test_a_site_that_lost_its_journal_masks_nothing_under_the_old_nonce(paused):
    (paused.folders["west"] / "state/masks.npz").unlink()
    assert "masks must be renewed" in refusal(paused, paused.request)


def test_a_site_refuses_a_smaller_roster_unless_it_allows_one(paused):
    assert "roster is smaller" in refusal(paused, without(paused.request, "east"))
    assert "It lacks east" in paused.notices("west")
    paused.set("west", fewer_sites=True)
    assert "3 or more sites" in refusal(paused, without(paused.request, "east", "north"))
    assert paused.ask("west", without(paused.request, "south"))["masked"]


def test_a_site_refuses_a_changed_key_and_a_stranger(paused):
    request = without(paused.request)
    roster = request["masking"]["roster"]
    roster["spy"] = roster["east"]
    assert "a site that it has not agreed to" in refusal(paused, request)
    roster["north"] = roster.pop("spy")
    assert "the key of site 'north' has changed" in refusal(paused, request)


def test_a_site_answers_only_among_the_keys_that_its_operator_confirmed(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)
    assert len({hftd.study.preview(folder).fingerprint for folder in study.folders.values()}) == 1
    agreed = read_toml(study.folders["west"] / "site.toml")["roster"]
    study.set("west", roster=agreed | {"north": agreed["east"]})
    with pytest.raises(hftd.HftdError, match="'west': it refused, since its operator has not conf"):
        study.serve()
    assert "Parquet" not in study.notices("west")
    assert "Parquet" in study.notices("east")


@pytest.mark.parametrize("change", [{"bins": {"x": [30, 31]}}, {"by": ["flag"]}, {"gamma": 0.5}])
def test_a_site_answers_only_the_plan_that_it_previewed(tmp_path, change):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)
    path = tmp_path / "study/study.toml"
    amend(path, fit=read_toml(path)["fit"] | change)
    with pytest.raises(hftd.HftdError, match="not the one that it previewed"):
        study.serve()
    assert f"They differ in {min(change)}" in study.notices("west")


def test_a_site_refuses_bins_that_its_plan_does_not_have(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT, bins={"x": [45, 55]})
    study.serve()
    request = copy.deepcopy(
        next(own for own in study.exchanges if "moments" in own.queries).request
    )
    request["setup"]["design"]["terms"][1]["groups"][0]["edges"] = [45.0, 45.01]
    request["setup_key"] = message_digest(request["setup"])
    assert "not the one that it previewed" in refusal(study, request)


def test_the_sites_common_secret_is_the_same_and_not_in_what_the_coordinator_passes_on():
    private = {name: X25519PrivateKey.generate() for name in "abc"}
    keys = {name: masks.public_key(key) for name, key in private.items()}

    def roster(nonce):
        return {
            name: masks.Peer(keys[name], nonce, masks.sealed_for_peers(name, key, nonce, keys))
            for name, key in private.items()
        }

    (secret,) = {masks.common_secret(name, key, roster("0" * 64)) for name, key in private.items()}
    assert secret.hex() not in repr(roster("0" * 64))
    assert masks.common_secret("b", X25519PrivateKey.generate(), roster("0" * 64)) != secret
    assert masks.common_secret("b", private["b"], roster("1" * 64)) != secret


def test_a_site_can_insist_on_masks(tmp_path):
    study = WholeStudy(tmp_path, LOG, secure=False, **SMALL_FIT)
    study.set("west", secure=True)
    with pytest.raises(hftd.HftdError, match="allow only a study with masks"):
        study.serve()
    assert [list(json.loads(study.record("west"))["sent"])] == [["refused"]]


def test_a_missing_site_stops_the_study_and_no_others_are_asked_more(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)

    def vanish(exchange):
        if exchange.site == "west" and "moments" in exchange.queries:
            study.offline.add("west")
        return exchange.site in study.offline

    study.on_the_way = vanish
    with pytest.raises(hftd.HftdError, match="needs every site, and lacks site 'west'"):
        study.serve()
    asked = [own.queries[0] for own in study.exchanges if own.site == "north"]
    assert asked == ["introduce", "count-cells", "moments"]


def test_a_spoiled_reply_is_noticed(tmp_path):
    study = WholeStudy(tmp_path, LOG, **SMALL_FIT)

    def replay(exchange):
        if exchange.site == "west" and exchange.reply["masked"]:
            exchange.reply["masked"] = study.exchanges[-2].reply["masked"]

    study.on_the_way = replay
    with pytest.raises(hftd.HftdError, match="their masks do not cancel"):
        study.serve()


@pytest.fixture
def masks_used(monkeypatch):
    """For each site's mask, the different numbers that were put under it."""
    used = {}
    masked = masks.masked

    def watched(arrays, name, private, roster, occasion):
        zeros = [np.zeros((4, 1), np.uint32)]
        stream = masked(zeros, name, private, roster, occasion)[0].tobytes()
        used.setdefault(stream, set()).add(b"".join(own.tobytes() for own in arrays))
        return masked(arrays, name, private, roster, occasion)

    monkeypatch.setattr(masks, "masked", watched)
    return used


@pytest.mark.parametrize(("options", "query"), [(IN_ROUNDS, "step"), (WIDE, "multiply")])
def test_killed_sites_and_coordinators_go_on_with_new_masks(
    tmp_path, monkeypatch, masks_used, options, query
):
    monkeypatch.setattr(Checkpoint, "due", True)
    expected = hftd.fit(LOG, **options)
    study = WholeStudy(tmp_path, LOG, **options)
    rounds = itertools.count(1)

    def misfortune(exchange):
        if (exchange.site, exchange.queries) != ("north", [query]):
            return False
        number = next(rounds)
        if number == 4:
            raise Killed
        if number in (2, 6):
            study.set("north")
        return number in (2, 6)

    study.on_the_way = misfortune
    with pytest.raises(Killed):
        study.serve()
    before = len(study.exchanges)
    found = study.serve()
    assert next(rounds) > 6
    assert found.coefficients == pytest.approx(expected.coefficients, rel=0, abs=1e-9)
    assert found.start_value_se == pytest.approx(expected.start_value_se, rel=1e-9)
    asked_after = [own for own in study.exchanges[before:] if own.site == "west" and own.queries]
    assert len(asked_after) < found.exchanges
    assert {len(hidden) for hidden in masks_used.values()} == {1}
    replies = {integers(own)[0].tobytes() for own in masked_exchanges(study)}
    assert len(masks_used) == len(replies) == len(masked_exchanges(study)) - 2


def test_a_study_goes_on_after_a_site_has_lost_all_its_state(paused, masks_used):
    shutil.rmtree(paused.folders["west"] / "state")
    paused.set("west")
    paused.on_the_way = lambda _: False
    expected = hftd.fit(LOG, **IN_ROUNDS)
    assert paused.serve().coefficients == pytest.approx(expected.coefficients, rel=0, abs=1e-9)


def test_going_on_without_a_site_is_a_new_study_that_the_others_must_allow(paused):
    path = paused.place / "study/study.toml"
    others = {name: key for name, key in read_toml(path)["sites"].items() if name != "east"}
    amend(path, sites=others)
    paused.on_the_way = lambda _: False
    paused.offline.add("east")
    with pytest.raises(hftd.HftdError, match="roster is smaller"):
        paused.serve("smaller")
    for name in others:
        paused.set(name, fewer_sites=True)
    expected = hftd.fit(LOG.remove(site="east"), **IN_ROUNDS)
    assert paused.serve("smaller").start_value == pytest.approx(expected.start_value)
