"""Simulations' time and memory as sizes grow. Each measurement is a whole process."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

HFTD = [sys.executable, "-m", "hftd"]
BUSY = 4
REFUSED = 1


def measured(
    *arguments: Any,
    program: list[str] = HFTD,
    exit_code: int = 0,
    cap: int | None = None,
    environment: dict[str, str] | None = None,
) -> tuple[dict[str, Any], float, float]:
    """What the command prints as JSON, its wall time, and its peak memory in MB.

    The system refuses it more bytes than the `cap`, as under `ulimit -d`.
    """
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=os.environ | (environment or {}),
            preexec_fn=cap and (lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))),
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


if __name__ == "__main__":
    for part in sys.argv[1:] or ("simulations", "busy"):
        {"simulations": simulations, "busy": busy}[part]()
