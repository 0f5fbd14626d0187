"""Reports in a real browser, and users' text in every output."""

import csv
import datetime
import io
import json
import os
import re
import shlex
import shutil

import polars as pl
import pytest
from known import SMALL_FIT, command, small_log, training
from playwright.sync_api import sync_playwright

import hftd

SITES = ['<img src=x onerror="window.hit=1">', "=HYPERLINK(1)", "[/bold] $\\frac$ \x1b[2J"]
COLUMN = "@SUM(1)</td><script>window.hit=1</script>"
CARD_TABLES = "[...document.querySelectorAll('.cards')].map(table => table.parentNode)"
TABLES = ("sites.csv", "groups.csv", "coefficients.csv")
SWITCHES = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--no-first-run", *(f"--disable-{name}" for name in SWITCHES)]
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    place = tmp_path_factory.mktemp("results")
    small = training(rounds=100) | {"repeats": 3}
    hftd.run(None, small, out=place / "run")
    hftd.compare(None, small, out=place / "compare")
    hftd.sweep(
        None,
        small,
        grid={"training.step_size": [0.01, 0.1], "training.method": ["hftd", "fedtd"]},
        out=place / "sweep",
    )
    small_log(episodes=40, sites=SITES).with_columns(zero=0).rename({"x": COLUMN}).write_csv(
        place / "log.csv"
    )
    hftd.fit(
        place / "log.csv",
        **SMALL_FIT | {"features": [COLUMN, "ward", "zero"]},
        holdout=0.3,
        method="hftd-cv",
        by=["site"],
        reward_label=SITES[0],
        episode_label=SITES[2],
        out=place / "fit",
    )
    hftd.fit(
        place / "log.csv",
        **SMALL_FIT | {"features": [COLUMN, "ward", "site"], "interactions": [[COLUMN, "site"]]},
        method="hftd-wide",
        ridge=5,
        out=place / "wide",
    )
    return place


@pytest.mark.parametrize(
    ("kind", "images", "text"),
    [
        ("run", 3, "parameter error"),
        ("compare", 4, "scafflsa"),
        ("sweep", 3, "training.step_size"),
        ("fit", 6, "dropped: zero"),
        ("wide", 4, "Terms, the most important first"),
    ],
)
def test_a_page_stands_alone_and_fits_a_phone(browser, folders, kind, images, text):
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    address = hftd.report(folders / kind).as_uri()
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert not errors
    assert (
        page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.width >= 330)")
        == [True] * images
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    if kind == "fit":
        assert page.evaluate(f"{CARD_TABLES}.every(box => box.scrollWidth <= box.clientWidth)")
    assert text in page.inner_text("main")
    assert "version = 1" in page.locator("pre").last.text_content()
    assert {path.stem for path in (folders / kind).glob("*.png")} == {
        path.stem for path in (folders / kind).glob("*.pdf")
    }


def test_names_stay_text_in_the_page(browser, folders):
    page = browser.new_page()
    page.goto(hftd.report(folders / "fit").as_uri())
    assert page.evaluate("[window.hit, document.scripts.length]") == [None, 0]
    assert {*SITES[:2], COLUMN} <= set(page.locator("td").all_inner_texts())


def test_names_stay_text_in_csv_files_and_the_terminal(folders):
    predicted = command("predict", folders / "fit", folders / "log.csv").stdout
    for text in (
        predicted,
        *((folders / "fit" / name).read_text() for name in TABLES),
    ):
        cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
        assert cells & {"'" + SITES[1], "'" + COLUMN}
    assert pl.read_csv(predicted.encode())["reward"].dtype == pl.Float64
    summary = command("resume", folders / "fit").stdout
    assert "[/bold]" in summary
    assert "\x1b" not in summary


def test_a_notebook_shows_names_as_text(browser, folders):
    page = browser.new_page()
    page.set_content(hftd.load(folders / "fit")._repr_html_())
    assert page.evaluate("[window.hit, document.scripts.length]") == [None, 0]
    assert {*SITES[:2], COLUMN} <= set(page.locator("td").all_inner_texts())


def test_a_fits_page_opens_with_the_answer_and_ends_with_its_source(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(hftd.example(tmp_path / "private"))
    result = hftd.fit(config="trial.toml", method="lstd")
    page = browser.new_page()
    page.goto(hftd.report(result).resolve().as_uri())
    answer = page.locator(".lead li").all_inner_texts()
    assert "days alive per patient" in answer[0]
    assert f"{result.mean_return:,.0f}" in answer[0]
    # The trial was simulated with a better arm, a better hospital E and a worse hospital C.
    assert re.search("arm is new.*higher.*more than chance", answer[1])
    assert [re.findall(r"(\w+) \(by", line) for line in answer[2:4]] == [["E"], ["C"]]
    figures = page.locator(".figure").all_inner_texts()
    assert len(figures) == 6
    assert figures[0].startswith("What happened over time")
    assert all("How to read it." in figure for figure in figures)
    text = page.inner_text("main")
    assert "private" not in page.content()
    for fact in ("trial.csv", str(datetime.date.today().year), hftd.__version__, "What left"):
        assert fact in text
    _, *arguments = shlex.split(page.inner_text("pre"))
    assert json.loads(command(*arguments, "--json").stdout) == result.to_dict()
