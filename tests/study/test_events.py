"""Events, late entry, causes and curves in a study with the default masks and small cells."""

import numpy as np
import polars as pl
import pytest
from known import ROOT
from whole_study import DefaultStudy

import hftd
from hftd.site.step_sums import CountSteps

pytest.importorskip("flwr")

ORDERS = pl.read_csv(ROOT / "src/hftd/examples/orders.csv").with_columns(
    site=pl.col("customer") % 3, kind=pl.col("customer") // 3 % 2
)
EVENTS = {"episode": "customer", "time": "date", "reward": "amount", "gamma": 1, "site": "site"}


def test_a_study_gives_the_history_and_the_curves_of_one_process(tmp_path):
    options = EVENTS | {"until": "1997-09-30", "horizon": 365, "history": True}
    options |= {"categorical": ["kind"], "by": ["kind"]}
    study = DefaultStudy(tmp_path, ORDERS, **options)
    result = study.serve()
    alone = hftd.fit(ORDERS, **options)
    assert (result.start_value, result.start_value_se) == pytest.approx(
        (alone.start_value, alone.start_value_se), rel=1e-5
    )
    curves = [each.curve_frame().drop("column", "level") for each in (result, alone)]
    np.testing.assert_allclose(*curves, rtol=1e-3)
    own = ORDERS.filter(site=0).drop("site")
    predicted = [each.predict(own, until="1997-09-30") for each in (study.own_result("0"), alone)]
    np.testing.assert_allclose(predicted[0].values, predicted[1].values, rtol=1e-6, atol=1e-6)


def test_a_study_has_late_entry_and_causes(tmp_path):
    log = pl.read_csv(ROOT / "tests/tasks/fit/channing.csv").filter(
        pl.col("exit") > pl.col("entry")
    )
    log = log.with_columns(
        site=pl.int_range(pl.len()) % 3, cause=pl.col("cens") * (1 + pl.col("exit") % 2)
    )
    options = {"start": "entry", "stop": "exit", "terminal": "cause", "causes": [1, 2], "rate": 1}
    options |= {"gamma": 1, "origin": 840, "horizon": 240, "site": "site"}
    result = DefaultStudy(tmp_path, log, **options).serve()
    assert result.mean_return == pytest.approx(171.04, rel=0.005)
    assert result.mean_return_se == pytest.approx(5.28, rel=0.02)
    alone = hftd.fit(log, **options)
    assert result.curve.at_risk == alone.curve.at_risk
    for cause, its in zip(result.causes, alone.causes, strict=True):
        assert cause.incidence == pytest.approx(its.incidence, rel=0.005)


def test_neither_a_curve_nor_its_band_shows_when_one_large_bill_was_paid(tmp_path):
    """Three episodes end apart from all others. Which of them paid the bill must not show."""
    days = [*np.repeat([10, 40], 30), 20, 25, 30]

    def curve(payer):
        bills = np.where(np.arange(len(days)) == payer, 5000.0, 100.0)
        log = pl.DataFrame({"days": days, "bill": bills, "site": np.arange(len(days)) % 3})
        options = {"stop": "days", "reward": "bill", "ends": "terminal", "gamma": 1, "site": "site"}
        result = DefaultStudy(tmp_path / str(payer), log, **options, horizon=50).serve()
        assert result.mean_return == pytest.approx(bills.mean())
        return result.curve_frame().select("mean_return", "mean_return_se")

    np.testing.assert_allclose(curve(60), curve(62), atol=1e-6)


@pytest.mark.parametrize(("with_entries", "right", "wrong"), [(False, 4, 6), (True, 6, 4)])
def test_counts_by_step_with_other_rows_are_a_fault(with_entries, right, wrong):
    query = CountSteps([], by_step=True, steps=3, with_entries=with_entries)
    assert query.fault_in({"mean": {"all": np.zeros((right, 3))}}) is None
    assert query.fault_in({"mean": {"all": np.zeros((wrong, 3))}})
