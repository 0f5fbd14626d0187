"""What the folder of a fit holds beside its result's JSON."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from hftd.fitting.model import Model
from hftd.fitting.results import Findings, GroupResult, SiteResult
from hftd.results import Result
from hftd.settings import toml_bytes
from hftd.storage.folders import Folder
from hftd.text import csv_bytes
from hftd.types import Json

KIND = "fit"
COEFFICIENT_COLUMNS = ["feature", "coefficient", "standard_error"]


class _OwnJob(BaseModel, defer_build=True, strict=True, extra="forbid"):
    """`data` has each file's path by its name as a site, or None for a data frame."""

    options: Json
    data: dict[str, str | None] = Field(min_length=1)


class _Study(BaseModel, defer_build=True, strict=True):
    sites: list[str]
    options: Json


class _StudyJob(BaseModel, defer_build=True):
    study: _Study


Job = _OwnJob | _StudyJob


def files(result: Findings) -> dict[str, bytes]:
    groups = {"groups.csv": _table(result.groups, GroupResult)} if result.groups else {}
    return {
        **result.model.files(),
        "config.toml": toml_bytes(result.options),
        "coefficients.csv": csv_bytes(COEFFICIENT_COLUMNS, coefficient_rows(result)),
        "sites.csv": _table(result.sites, SiteResult),
        **groups,
    }


def coefficient_rows(result: Findings) -> list[tuple[str, float, float | None]]:
    errors = result.coefficient_se
    return [(name, value, errors.get(name)) for name, value in result.coefficients.items()]


def fields_in(folder: Folder) -> Json:
    return {**folder.result(), "model": Model.stored_in(folder), "origin": folder.origin}


def _table(rows: Sequence[Result], kind: type[Result]) -> bytes:
    return csv_bytes(list(kind.model_fields), [list(dict(row).values()) for row in rows])
