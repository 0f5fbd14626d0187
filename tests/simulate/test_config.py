import numpy as np
import pytest
from known import TWO_AGENTS

import hftd


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("training.round", 5, "Unknown key 'training.round'. Did you mean 'rounds'"),
        ("enviroment.agents", 5, "Did you mean 'environment'"),
        ("rounds", 5, "Did you mean 'training.rounds'"),
        ("environment.tilings", 2, "belongs to the kind mountain-car or gymnasium"),
        ("environment.kind", "garnett", "Did you mean 'garnet'"),
        ("environment.kind", "arrays", "no array 'transitions'.*'environment.path'"),
        ("environment.gamma", 1, "never ends"),
        ("environment.agents", 10**7, "from 1 to 1,000,000"),
        ("training.method", "hftd_cv", "Did you mean 'hftd-cv'"),
        (
            "training.local_steps",
            0,
            "'training.local_steps' is 0, but it must be a whole number of at least 1",
        ),
        ("training.local_steps", [1, 2], "2 numbers, but there are 10 agents"),
        ("training.local_steps", {"low": 9, "high": 2}, "low 9 above high 2"),
        ("training.local_steps", {"low": 1, "hihg": 2}, "Did you mean 'high'"),
        ("training.step_size", float("nan"), "a positive number or 'auto'"),
        ("training.rounds", True, "a whole number"),
        ("training.trace", 0.5, "set sampling to 'markov'"),
        ("version", 2, "needs a newer hftd"),
    ],
)
def test_mistakes_name_the_key(key, value, message):
    with pytest.raises(hftd.InputError, match=message):
        hftd.run(None, {key: value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file(tmp_path, encoding):
    np.savez(tmp_path / "two.npz", **TWO_AGENTS)
    text = '[environment]\r\nkind = "arrays"\r\npath = "two.npz"\r\ngamma = 0.8\r\n'
    (tmp_path / "two.toml").write_bytes(text.encode(encoding))
    assert hftd.run(tmp_path / "two.toml").target == pytest.approx([3.53250411, 4.81130639])


def test_the_resolved_configuration_repeats_the_run(tmp_path):
    first = hftd.run(
        None, {"seed": 4, "training.local_steps": {"low": 2, "high": 9}}, out=tmp_path / "run"
    )
    assert np.array_equal(hftd.run(tmp_path / "run/config.toml").theta, first.theta)
    assert np.array_equal(np.load(tmp_path / "run/model.npz")["theta"], first.theta)
