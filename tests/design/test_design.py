import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hftd.design.building import Spread, build_design
from hftd.design.options import DesignOptions
from hftd.design.units import to_own_units
from hftd.logs.columns import Labels

OPTIONS = {"features": ["x", "ward"], "interactions": [["x", "ward"]], "bins": {"age": [50]}}


def design_and_columns(seed, **options):
    generator = np.random.default_rng(seed)
    columns = {
        "x": generator.normal(100, 5, 30),
        "ward": Labels(generator.integers(2, size=30), ["10", "9"]),
        "age": generator.uniform(20, 80, 30),
    }
    spreads = {"x": Spread(100, 5), "age": Spread(50, 17)}
    checked = DesignOptions.checked(OPTIONS | options)
    return build_design(checked, {"ward": {"10", "9"}}, spreads, [spreads["x"]], {}), columns


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_coefficients_in_their_own_units_give_the_models_values(seed, intercept, standardize):
    design, columns = design_and_columns(seed, intercept=intercept, standardize=standardize)
    x = columns["x"]
    ward_9 = columns["ward"].codes == 1
    old = columns["age"] >= 50
    by_name = {"intercept": 1, "x": x, "ward=9": ward_9, "ward=10": ~ward_9}
    by_name |= {"age=[-inf, 50)": ~old, "age=[50, inf)": old}
    by_name |= {"x:ward=9": x * ward_9, "x:ward=10": x * ~ward_9}
    theta = np.random.default_rng(seed).normal(size=design.size)
    coefficients = zip(design.names(), to_own_units(design) @ theta, strict=True)
    expected = sum(value * by_name[name] for name, value in coefficients)
    np.testing.assert_allclose(design.encode(columns, 30).matrix() @ theta, expected, atol=1e-10)


def test_only_levels_bins_and_tiles_are_penalized():
    design, _ = design_and_columns(0, tiles=[{"columns": ["x"], "tiles": 2, "tilings": 1}])
    assert np.array(design.names())[~design.penalized].tolist() == ["intercept", "x"]
