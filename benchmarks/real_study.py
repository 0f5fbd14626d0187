"""A study as the manual has it, with each command in a process of its own, on loopback."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

import hftd
from hftd.settings.table import read_toml, toml_bytes
from hftd.study.flower.processes import Child, free_port

AIRLINES = ["AA", "FL", "WN"]
PATIENCE = 1800
SCRATCH = tempfile.TemporaryDirectory()
EXAMPLE = hftd.example(Path(SCRATCH.name) / "example")

Process = subprocess.Popen[bytes]


def three_airlines(names: Sequence[str] = AIRLINES) -> pl.DataFrame:
    return pl.read_csv(EXAMPLE / "flights.csv.gz").filter(pl.col("site").is_in(names))


class RealStudy:
    def __init__(
        self,
        place: Path,
        stack: ExitStack,
        rows: pl.DataFrame,
        nginx: bool,
        at_sites: dict[str, Any],
        **settings: Any,
    ) -> None:
        self.place = place
        self.stack = stack
        self.folder = place / "study"
        self.address = f"127.0.0.1:{free_port()}" if nginx else None
        by_site = {name: own for (name,), own in rows.partition_by("site", as_dict=True).items()}
        keys = {name: hftd.study.keygen(place / name) for name in by_site}
        drafts = hftd.study.init(
            self.folder, public_keys=keys, address=self.address, port=free_port(), **settings
        )
        self.confirming = []
        for name, draft in drafts.items():
            folder = shutil.copytree(draft, place / name, dirs_exist_ok=True)
            by_site[name].write_parquet(folder / "log.parquet")
            rules = read_toml(folder / "site.toml") | at_sites
            rules["secure"] = settings.get("secure", True)
            (folder / "site.toml").write_bytes(toml_bytes(rules))
            if fingerprint := hftd.study.preview(folder, folder / "log.parquet").fingerprint:
                self.confirming = ["--fingerprint", fingerprint]
        self.sites = list(by_site)
        if nginx:
            command = ["nginx", "-p", self.folder, "-c", "nginx.conf"]
            stack.enter_context(Child(command, place / "nginx.log"))

    def serve(self) -> Process:
        return self._start("serve", self.folder)

    def join(self, name: str) -> Process:
        return self._start(
            "join", self.place / name, self.place / name / "log.parquet", *self.confirming
        )

    def sent(self, name: str, query: str) -> list[Any]:
        record = self.place / name / "sent.jsonl"
        entries = map(json.loads, record.read_text().split("\n")[:-1] if record.exists() else [])
        return [entry["sent"] for entry in entries if entry["query"] == query]

    def outcome(self, processes: list[Process]) -> Any:
        assert [process.wait(PATIENCE) for process in processes] == [0] * len(processes)
        return hftd.load(self.folder / "result")

    def run(self) -> Any:
        return self.outcome([self.serve(), *map(self.join, self.sites)])

    def _start(self, *arguments: Any) -> Process:
        command = [sys.executable, "-m", "hftd", "study", *map(str, arguments)]
        with (self.place / "commands.log").open("ab") as log:
            process = self.stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.stack.callback(process.terminate)
        return process


@contextmanager
def real_study(
    rows: pl.DataFrame, nginx: bool = False, defaults: bool = False, **settings: Any
) -> Iterator[RealStudy]:
    """Unless they keep their `defaults`, its sites allow everything, as one process does."""
    at_sites = {} if defaults else {"min_cell": 1, "own_levels": True, "show_size": True}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        try:
            yield RealStudy(Path(folder), stack, rows, nginx, at_sites, **settings)
        except AssertionError:
            print(Path(folder, "commands.log").read_text(), file=sys.stderr)
            raise


def wait_for(coordinator: Process, condition: Callable[[], bool]) -> None:
    ends = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < ends and coordinator.poll() is None
        time.sleep(0.2)


def largest_difference(result: hftd.FitResult, expected: hftd.FitResult) -> float:
    assert result.coefficients.keys() == expected.coefficients.keys()
    return max(abs(result.coefficients[name] - own) for name, own in expected.coefficients.items())
