"""Time and memory as sizes grow. Each measurement is a whole process of the command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HFTD = [sys.executable, "-m", "hftd"]
FEATURES = 20
SITES = 100
EPISODE_LENGTH = 10
BUSY = 4
REFUSED = 1


def measured(
    *arguments: Any, program: list[str] = HFTD, exit_code: int = 0
) -> tuple[dict[str, Any], float, float]:
    """What the command prints as JSON, its wall time, and its peak memory in MB."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [*program, *map(str, arguments)], stdout=output, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert os.waitstatus_to_exitcode(status) == exit_code, arguments
        output.seek(0)
        fields = json.load(output) if "--json" in arguments else {}
    return {k: v for k, v in fields.items() if k != "theta"}, seconds, usage.ru_maxrss * 1024 / 1e6


def garnet(rounds: int, *training: str, **environment: Any) -> tuple[float, float]:
    """Nanoseconds per update, the best of two, and peak memory."""
    settings = [
        f"environment.{key}={value}" for key, value in {"kind": "garnet", **environment}.items()
    ]
    settings += [f"training.{text}" for text in (f"rounds={rounds}", *training)]
    runs = [measured("run", "--json", *(f"--set={text}" for text in settings)) for _ in range(2)]
    return min(1e9 * fields["seconds"] / fields["updates"] for fields, _, _ in runs), runs[1][2]


def simulations() -> None:
    for sampling in ("sampling=iid", "sampling=markov"):
        few, _ = garnet(50_000, sampling, agents=100)
        many, memory = garnet(50, sampling, agents=100_000)
        print(
            f"100,000 agents, {sampling}: {many / few:.1f} times the time per update of 100; "
            f"{memory:,.0f} MB"
        )
    for kind in ("gridworld", "garnet"):
        million = [f"--set=environment.kind={kind}", "--set=environment.agents=1000000"]
        _, seconds, memory = measured("run", *million, exit_code=REFUSED)
        print(f"A million agents, {kind}: refused in {seconds:.1f} s and {memory:,.0f} MB")
    short, long = (garnet(rounds, agents=10)[1] for rounds in (1000, 1_000_000))
    print(f"Memory at 1,000 and 1,000,000 rounds: {short:.0f} and {long:.0f} MB")
    print(f"20 agents on 100,000 states: {garnet(100, agents=20, states=100_000)[1]:,.0f} MB")
    small, large = (
        garnet(200_000, states=2000, features=d, active_features=8)[0] for d in (10**4, 10**6)
    )
    print(
        f"A million sparse features: {large:.0f} ns an update, {large / small:.1f} times "
        "that of 10,000"
    )
    for arguments in (["--help"], ["run"]):
        print(f"hftd {arguments[0]}: {min(measured(*arguments)[1] for _ in range(5)):.2f} s")


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def busy() -> None:
    """With a thread per core beside n busy processes, our share is cores / (cores + n)."""
    cores = len(os.sched_getaffinity(0))
    one_run = ["run", "--set=environment.agents=100", "--set=training.rounds=1000000"]
    print(f"Beside {BUSY} busy processes, the lost share alone costs {1 + BUSY / cores:.1f} times")
    for name in ("run", "reproduce"):
        seconds = []
        for count in (0, BUSY):
            with tempfile.TemporaryDirectory() as folder, busy_processes(count):
                arguments = one_run if name == "run" else [name]
                seconds.append(measured(*arguments, f"--out={folder}/out")[1])
        quiet, beside = seconds
        print(f"hftd {name}: {quiet:.0f} s, then {beside:.0f} s, {beside / quiet:.1f} times")


def write_log(path: str, rows: int) -> None:
    """Sites' episodes interleaved, with features that drift and a reward that is linear in them."""
    import numpy as np
    import polars as pl

    generator = np.random.default_rng(0)
    episodes = rows // EPISODE_LENGTH
    episode, step = np.divmod(np.arange(rows), EPISODE_LENGTH)
    columns = {
        "site": generator.integers(SITES, size=episodes)[episode],
        "episode": episode,
        "step": step,
    }
    reward = generator.normal(size=rows)
    for index in range(FEATURES):
        columns[f"x{index}"] = (
            generator.normal(size=episodes)[episode]
            + generator.normal(size=rows)
            + columns["site"] / SITES
        )
        reward += columns[f"x{index}"] * generator.normal()
    pl.DataFrame({**columns, "reward": reward}).write_parquet(path)


def logs() -> None:
    roles = [
        "--site=site",
        "--episode=episode",
        "--order=step",
        "--reward=reward",
        "--gamma=0.9",
        "--ends=terminal",
        "--method=hftd-cv",
    ]
    features = "--features=" + ",".join(f"x{index}" for index in range(FEATURES))
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10**4, 10**6, 10**7):
            path = Path(folder, f"{rows}.parquet")
            # In its own process: a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "write", path, str(rows)], check=True)
            fields, times[rows], memory = measured("fit", path, *roles, features, "--json")
            numeric = rows * (FEATURES + 1) * 8 / 1e6
            if rows > 10**4:
                print(
                    f"{rows:,} rows: {times[rows]:.1f} s, {fields['rounds']} rounds, peak "
                    f"{memory:,.0f} MB, "
                    f"{memory / numeric:.2f} times the features and rewards"
                )
    print(f"Ten times the rows take {times[10**7] / times[10**6]:.1f} times as long")


if __name__ == "__main__":
    if sys.argv[1:2] == ["write"]:
        write_log(sys.argv[2], int(sys.argv[3]))
    else:
        for part in sys.argv[1:] or ("logs", "simulations", "busy"):
            {"logs": logs, "simulations": simulations, "busy": busy}[part]()
