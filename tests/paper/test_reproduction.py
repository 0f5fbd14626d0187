import copy

import hftd
from hftd.paper import reproduce
from hftd.paper.claims import verdicts


def test_a_short_reproduction_and_verdicts_that_follow_the_data(tmp_path, monkeypatch):
    monkeypatch.setitem(reproduce.TASKS, "mountain-car", ("Mountain Car", 300))
    monkeypatch.setattr(reproduce, "SPEED_UP_AGENTS", (1, 16))
    result = hftd.reproduce(tmp_path / "paper")
    assert (
        len(list((tmp_path / "paper").glob("*.png")))
        == len(list((tmp_path / "paper").glob("*.pdf")))
        == 8
    )
    for verdict in result.verdicts[:4]:
        assert [text.split(";")[0] for text in verdict.evidence[:2]] == [
            "gridworld-iid: yes",
            "gridworld-markov: yes",
        ]
    # In 300 rounds Mountain Car has reached no floor, so a larger step is still ahead.
    assert not result.verdicts[1].holds
    few, many = (point["error"] for point in result.speed_up[:2])
    assert 8 < few / many < 32

    figures = {figure["name"]: copy.deepcopy(figure["panels"]) for figure in result.figures}
    figures["gridworld-iid"]["Agents"].reverse()
    assert verdicts(figures)[3].evidence[0].startswith("gridworld-iid: no")
