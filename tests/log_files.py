"""One small log, and ways to save and fit it."""

import datetime

import pandas as pd
import polars as pl
import pytest
from known import SMALL_FIT, small_log

import hftd

LOG = small_log()
CSV = LOG.write_csv()
START = datetime.datetime(2024, 1, 10, 9)
# The wards as codes, in the order of their names.
CODED = LOG.with_columns(pl.col("ward").replace_strict({"b": 0, "c": 1, "café": 2}))


def fit(data, **options):
    return hftd.fit(data, **SMALL_FIT | {"method": "lstd"} | options)


def fitted(data, **options):
    result = fit(data, **options)
    return result.start_value, result.coefficients, result.sites, result.warnings


def saved(folder, content, name="log.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def with_cell(column, text, log=LOG):
    return log.with_columns(log[column].cast(pl.String).scatter(4, text)).write_csv()


def by_site(folder, log=LOG, **changes):
    """A file for each site. `changes` has an expression for some of them."""
    paths = []
    for (site,), rows in log.partition_by("site", as_dict=True).items():
        rows = rows.with_columns(changes.get(site, []))
        paths.append(saved(folder, rows.write_csv(), f"{site}.csv"))
    return paths


def new_warnings(result, clean):
    return " ".join(text for text in result.warnings if text not in clean.warnings)


def assert_same(result, clean, warning=None):
    """The same figures, and no other warning than one that has these words."""
    assert result.start_value == pytest.approx(clean.start_value, rel=1e-9)
    assert result.start_value_se == pytest.approx(clean.start_value_se, rel=1e-9)
    assert result.features == clean.features
    if warning:
        assert warning in new_warnings(result, clean)
    else:
        assert len(result.warnings) == len(clean.warnings), result.warnings


def refusal(data, **options):
    """The message with which a fit is refused."""
    with pytest.raises(hftd.InputError) as refused:
        fit(data, **options)
    return str(refused.value)


def pandas(log=LOG):
    return pd.DataFrame(log.to_dict(as_series=False))
