"""Everything public is documented, its examples run, and the pages made from it are current."""

import doctest
import functools
import inspect
import subprocess
import sys
from contextlib import ExitStack

import pytest
import write_reference
from known import ROOT, shorten_reproduction
from pydantic import BaseModel

import hftd

PUBLIC = dict(write_reference.public_objects())
# Each function needs one. A class or a method has one where it tells more than its description.
WITH_EXAMPLES = [
    name
    for name, value in PUBLIC.items()
    if ">>>" in value.__doc__ or (inspect.isfunction(value) and "." not in value.__qualname__)
]
REPRODUCING = ["hftd.reproduce", "hftd.Reproduction"]
ON_FLOWER = ["hftd.study.serve", "hftd.study.join", "hftd.study.rehearse"]


def run_examples(name):
    examples = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), {"hftd": hftd}, name, None, None
    )
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.fixture(scope="module")
def short_reproduction():
    with pytest.MonkeyPatch.context() as patch:
        shorten_reproduction(patch)
        patch.setattr(hftd, "reproduce", functools.cache(hftd.reproduce))
        yield


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_and_field_is_documented(name):
    value = PUBLIC[name]
    sections = write_reference.sections(value)
    if inspect.isclass(value) and issubclass(value, BaseModel):
        # A public base has its own entry.
        bases = [base for base in value.__bases__ if f"hftd.{base.__name__}" in PUBLIC]
        fields = set(value.model_fields).difference(*(base.model_fields for base in bases))
        assert sorted(entry.name for entry in sections["attributes"]) == sorted(fields)
    elif not (inspect.isclass(value) and issubclass(value, Exception)):
        parameters = [own for own in inspect.signature(value).parameters if own != "self"]
        entries = sections.get("parameters") or sections.get("attributes", [])
        assert [entry.name.lstrip("*") for entry in entries] == parameters
        returns_something = inspect.signature(value).return_annotation is not None
        assert ("returns" in sections) == returns_something
    assert sections["text"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in REPRODUCING else [])
        for name in WITH_EXAMPLES
        if name not in ON_FLOWER
    ],
)
def test_its_examples_run(name, tmp_path, monkeypatch, short_reproduction):
    if name.startswith("hftd.study"):
        pytest.importorskip("flwr")
    monkeypatch.chdir(tmp_path)
    run_examples(name)


@pytest.mark.slow
def test_the_examples_of_studies_run(tmp_path):
    """Side by side, since each spends most of its time waiting for Flower."""
    pytest.importorskip("flwr")
    folders = [str(ROOT / "tests"), str(ROOT / "scripts")]
    with ExitStack() as stack:
        processes = []
        for name in ON_FLOWER:
            code = (
                f"import sys; sys.path += {folders!r}\n"
                f"import test_reference; test_reference.run_examples({name!r})"
            )
            (tmp_path / name).mkdir()
            process = subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path / name)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        assert [process.wait(350) for process in processes] == [0, 0, 0]


def test_what_is_made_from_declarations_is_current():
    for path, text in write_reference.files().items():
        assert path.read_text() == text, "run scripts/write_reference.py"
