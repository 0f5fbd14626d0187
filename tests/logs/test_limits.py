"""Input beyond a stated limit gets a message. `benchmarks/reading.py` measures what that takes."""

import gzip
import json
import shutil

import pytest
import xlsxwriter
from known import ROOT
from log_files import CSV, LOG, assert_same, fit, saved, with_cell

import hftd
from hftd import limits
from hftd.settings.flag_text import toml_value
from hftd.text import nesting

HEADER, ROWS = CSV.split("\n", 1)


@pytest.mark.parametrize("cell", ["XFD1048576", "AZ1048576"])
def test_a_stray_cell_far_out_in_a_workbook(tmp_path, cell):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        LOG.write_excel(book, "Data")
        notes = book.add_worksheet("Notes")
        notes.write("A1", 1)
        notes.write(cell, 1)
    with pytest.raises(hftd.InputError, match=r"sheet 'Notes' is too large.*stray cell"):
        fit(tmp_path / "log.xlsx")
    assert_same(fit(tmp_path / "log.xlsx", sheet="Data"), fit(LOG))


@pytest.mark.parametrize("blank", ["\n", " \r\n", ",,,,,,,\n"])
def test_millions_of_blank_rows(tmp_path, blank):
    with pytest.raises(hftd.InputError, match="nearly all of them blank"):
        fit(saved(tmp_path, f"{HEADER}\n{blank * 3_000_000}{ROWS}"))


def test_blank_lines_at_the_end_cost_nothing(tmp_path):
    assert_same(fit(saved(tmp_path, CSV + "\n" * 3_000_000)), fit(LOG))


def test_what_a_file_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert_same(fit(saved(tmp_path, gzip.compress(CSV.encode()))), fit(LOG))
    with pytest.raises(hftd.InputError, match="unpacks to more than the limit"):
        fit(saved(tmp_path, gzip.compress(b"\n" * 10**6)))


def test_a_long_cell_that_is_used(tmp_path):
    with pytest.raises(hftd.InputError, match=r"row 6.*longer than the limit of 131,072 char"):
        fit(saved(tmp_path, with_cell("ward", "x" * 200_000)))


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting(tmp_path, depth):
    lists = "[" * depth + "]" * depth
    for text in (f'{{"x": {lists}}}', f'[{{"x": {lists}}}]', lists):
        with pytest.raises(hftd.InputError, match="nested more than the limit"):
            fit(saved(tmp_path, text))
    for text in (
        f"x = {lists}",
        "x = " + "{a = " * depth + "1" + "}" * depth,
        "a." * depth + "a = 1",
    ):
        with pytest.raises(hftd.InputError, match="nested more than the limit"):
            hftd.run(saved(tmp_path, text, "run.toml"))
    with pytest.raises(hftd.InputError, match="nested more than the limit"):
        toml_value(lists)
    saved(tmp_path, lists, "manifest.json")
    with pytest.raises(hftd.StorageError, match="nested more than the limit"):
        hftd.load(tmp_path)


def test_brackets_in_text_are_no_nesting():
    row = {"a": "[" * 200, "b": '\\"{' * 200, "c": "\\", "d": ["", "[" * 200]}
    nesting.check_json("log", json.dumps([row] * 200).encode())
    with pytest.raises(hftd.InputError):
        nesting.check_json("log", json.dumps([row]).encode() + b"[" * 101)


def edits(manifest):
    """With each key of its top two levels left out, and with another type of value."""
    for table in (manifest, manifest["job"]):
        for key in list(table):
            kept = table.pop(key)
            yield key
            for value in (None, [1], "fit" if key == "kind" and kept != "fit" else "run"):
                table[key] = value
                yield key
            table[key] = kept


@pytest.mark.parametrize("name", ["fit", "compare", "interrupted-fit", "interrupted-sweep"])
def test_an_edited_manifest_is_an_error_of_ours(tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/1", tmp_path / "stored"))
    # Only a damaged job matters here, so a sound one need not be done.
    monkeypatch.setattr("hftd.simulate.sweep.simulate_points", stop)
    monkeypatch.setattr("hftd.tasks.log_task.pool", stop)
    path = tmp_path / "stored" / name / "manifest.json"
    manifest = json.loads(path.read_text())
    refused = set()
    for key in edits(manifest):
        path.write_text(json.dumps(manifest))
        try:
            hftd.resume(name)
        except hftd.HftdError:
            refused.add(key)
        except StopIteration:
            pass
    assert refused >= {"format", "kind", "job", "files", *manifest["job"]}


def stop(*_, **__):
    raise StopIteration
