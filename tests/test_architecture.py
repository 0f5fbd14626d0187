"""The rules of CONTRIBUTING.md that a linter does not check, and that the contracts bite."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

from known import ROOT

from hftd.methods.algorithm import CORRECTIONS, DIVISORS
from hftd.methods.catalogue import BUILT_IN

SOURCE = ROOT / "src/hftd"


def nodes(kinds):
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, kinds):
                yield path.relative_to(SOURCE), node


def test_only_methods_tell_methods_apart_by_name():
    names = {*(method.name for method in BUILT_IN), *DIVISORS, *CORRECTIONS}
    found = [
        f"{path}: {ast.unparse(node)}"
        for path, node in nodes((ast.Compare, ast.MatchValue))
        if path.parts[0] != "methods"
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    # This one is the address of a Ray cluster.
    assert found == ["runtime/ray_cluster.py: address == 'local'"]


def test_one_statement_assigns_one_value():
    parallel = [
        f"{path}:{node.lineno}"
        for path, node in nodes(ast.Assign)
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    ]
    assert parallel == []


def test_no_kind_of_import_evades_the_contracts(tmp_path):
    evasions = {
        "td/features.py": "def late():\n    import hftd.engine.engine",
        "logs/sheets.py": "import typing\nif typing.TYPE_CHECKING:\n    import hftd.site.site",
        "solvers/direct.py": "def late():\n    import hftd.inference.estimate",
        "site/rows.py": "def late():\n    import hftd.solvers.solver",
        "theory/system.py": "from hftd import run",
        "study/serving.py": "def late():\n    import flwr",
    }
    shutil.copytree(SOURCE, tmp_path / "hftd")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, code in evasions.items():
        with (tmp_path / "hftd" / name).open("a") as file:
            file.write(f"\n{code}\n")
    done = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=tmp_path,
        env=os.environ | {"COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    for caught in (
        "hftd.td.features -> hftd.engine.engine",
        "hftd.logs.sheets -> hftd.site.site",
        "hftd.solvers.direct -> hftd.inference.estimate",
        "hftd.site.rows -> hftd.solvers.solver",
        "hftd.theory.system -> hftd ",
        "hftd.study.serving -> flwr",
    ):
        assert caught in done.stdout
