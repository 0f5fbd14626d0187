"""Three airlines on real Flower processes, on loopback: undisturbed, and with things killed.

The second trial gives each round a time budget, and goes through nginx if that is installed.
"""

import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import hftd
from hftd.study.flower.processes import Child, free_port

AIRLINES = ["AA", "FL", "WN"]
PATIENCE = 900


class Study:
    def __init__(self, place: Path, stack: ExitStack, **settings: Any) -> None:
        self.place = place
        self.stack = stack
        self.config = hftd.example(place / "example") / "flights.toml"
        self.rows = pl.read_csv(self.config.with_suffix(".csv.gz")).filter(
            pl.col("site").is_in(AIRLINES)
        )
        for (name,), own in self.rows.partition_by("site", as_dict=True).items():
            own.drop("site").write_csv(place / f"{name}.csv")
        self.folders = hftd.study.init(
            place / "study",
            AIRLINES,
            config=self.config,
            method="hftd-cv",
            port=free_port(),
            **settings,
        )

    def start(self, *arguments: Any) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "hftd", "study", *map(str, arguments)]
        process = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.stack.callback(process.terminate)
        return process

    def serve(self) -> subprocess.Popen[bytes]:
        return self.start("serve", self.place / "study")

    def join(self, name: str) -> subprocess.Popen[bytes]:
        return self.start("join", self.folders[name], self.place / f"{name}.csv")

    def steps(self, name: str) -> list[int]:
        record = self.folders[name] / "sent.jsonl"
        entries = map(json.loads, record.read_text().split("\n")[:-1] if record.exists() else [])
        return [entry["sent"].get("steps", 0) for entry in entries if entry["query"] == "step"]

    def outcome(self, processes: list[subprocess.Popen[bytes]]) -> hftd.FitResult:
        assert [process.wait(PATIENCE) for process in processes] == [0] * len(processes)
        result = hftd.resume(self.place / "study/result")
        exact = hftd.fit(self.rows, config=self.config, method="lstd")
        values, truth = (hftd.predict(model, self.rows).values for model in (result, exact))
        gap = np.linalg.norm(values - truth) / np.linalg.norm(truth)
        within = int(np.argmax(np.array(result.gaps) <= 0.01))
        print(
            f"{result.rounds} rounds, within 1% after {within}, {gap:.1e} from the pooled solution"
        )
        print(result.deployment, result.warnings, flush=True)
        assert gap <= 0.01 and within <= 30
        return result


def wait_for(coordinator: subprocess.Popen[bytes], condition: Callable[[], bool]) -> None:
    ends = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < ends and coordinator.poll() is None
        time.sleep(0.2)


def undisturbed(place: Path, stack: ExitStack) -> None:
    study = Study(place, stack)
    result = study.outcome([study.serve(), *map(study.join, AIRLINES)])
    local = hftd.fit(study.rows, config=study.config)
    difference = max(
        abs(result.coefficients[name] - own) for name, own in local.coefficients.items()
    )
    print(f"Largest difference from the in-process coefficients: {difference:.1e}")
    assert difference <= 1e-9


def disturbed(place: Path, stack: ExitStack) -> None:
    nginx = shutil.which("nginx")
    address = f"127.0.0.1:{free_port()}"
    study = Study(
        place,
        stack,
        deadline=25,
        time_budget=0.1,
        tolerance=1e-6,
        address=address if nginx else None,
    )
    if nginx:
        stack.enter_context(
            Child([nginx, "-p", place / "study", "-c", "nginx.conf"], place / "nginx.log")
        )
    coordinator = study.serve()
    sites = {name: study.join(name) for name in AIRLINES}
    wait_for(coordinator, lambda: len(study.steps("FL")) >= 2)
    if nginx:
        trust = ssl.create_default_context(cafile=place / "study/certificates/ca.crt")
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        try:
            status = direct.open(f"https://{address}/v1/control/list-nodes", b"").status
        except urllib.error.HTTPError as error:
            status = error.code
        print(f"Flower's control interface through nginx: status {status}")
        assert status == 403
    os.kill(sites["FL"].pid, signal.SIGKILL)
    wait_for(coordinator, lambda: len(study.steps("AA")) >= 4)
    sites["FL"] = study.join("FL")
    before = len(study.steps("FL"))
    wait_for(coordinator, lambda: len(study.steps("FL")) > before)
    os.kill(coordinator.pid, signal.SIGKILL)
    time.sleep(2)
    result = study.outcome([study.serve(), *sites.values()])
    print(
        "Median local steps in 0.1 s:",
        {name: int(np.median(study.steps(name))) for name in AIRLINES},
    )
    assert len(study.steps("AA")) <= result.rounds + 2, "the coordinator started afresh"


if __name__ == "__main__":
    for trial in sys.argv[1:] or ("undisturbed", "disturbed"):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
            print(trial, flush=True)
            {"undisturbed": undisturbed, "disturbed": disturbed}[trial](Path(folder), processes)
