"""Formulas: what their expressions keep, their names, their groups, and R's spellings."""

import pickle
import subprocess
import sys
from decimal import Decimal

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayesspline as bsp
from tests.additive.samples import D


def fit(formula, data=D, *args, **options):
    return bsp.gam(formula, data, *args, ess=100, **options)


def standardised(values):
    return (values - values.mean()) / values.std()


def capped(values):
    return np.minimum(values, np.quantile(values, 0.99))


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("s({})", "x - x.min()"),
        ("s({})", "np.clip(x, None, np.quantile(x, 0.9))"),
        ("I({})", "z / np.max(z)"),
        ("I({})", "(z - z[f == 'a'].mean()) ** 2"),
        ("I({})", "z > z.median()"),
        ("I({})", "z / len(z) + z.iloc[3] * x"),
        ("{}", "pd.cut(z, z.quantile([0, 0.3, 1]), include_lowest=True)"),
        ("offset({})", "x / x.sum()"),
        ("re({})", "np.digitize(x, np.quantile(x, [0.2, 0.5, 0.8]))"),
        ("s(x, by={})", "z - z.mean()"),
    ],
)
def test_an_expression_keeps_what_it_learnt(term, column):
    model = bsp.gam(f"y ~ {term.format(column)}", D, ess=100)
    twin = fit(f"y ~ {term.format('v')}", D.assign(v=eval(column, globals(), dict(D))))
    assert_allclose(model.mean(), twin.mean())
    for rows in [0], [239, 5, 100]:
        assert_allclose(model.mean(D.iloc[rows]), twin.mean()[rows])


@pytest.mark.parametrize(
    "term", ["center(z)", "scale(z)", "poly(z, 3)", "bs(z, df=5)", "cr(z, df=4) - 1"]
)
def test_formulaics_transforms_keep_their_state(term):
    model = pickle.loads(pickle.dumps(fit(f"y ~ {term}")))
    assert_allclose(model.mean(D[5:8]), model.mean()[5:8])


@pytest.mark.parametrize(
    "term",
    [
        "s(x.rank())",
        "pd.cut(z, 3)",
        "pd.qcut(z, 4, labels=False)",
        "np.cumsum(z)",
        "standardised(z)",
        "capped(z)",
        "I(z - z.groupby(g).transform('mean'))",
        "re(pd.factorize(f)[0])",
        "I(z.shift(1).fillna(0))",
    ],
)
def test_an_expression_that_needs_the_other_rows_is_refused(term):
    with pytest.raises(ValueError, match=r"depends on the other rows.*pd.cut\(x, \[0, 10, 20\]\)"):
        bsp.gam(f"y ~ {term}", D)


def test_the_callers_variables_and_rows_are_copied():
    edges, shift, table = [-9, 0, 9], {"by": 1.0}, D.copy()

    def moved(values):
        return np.abs(values - shift["by"])

    model = bsp.gam("y ~ pd.cut(z, edges) + moved(x)", table, ess=100)
    before = model.mean()
    edges[1], shift["by"], table.loc[:, "x"] = 1, 5.0, 0.0
    assert_array_equal(model.mean(), before)
    assert_array_equal(model.mean(D.assign(edges=0, moved=0)), before)
    assert_array_equal(pickle.loads(pickle.dumps(model)).mean(), before)


def test_narrow_integers_do_not_wrap_round():
    table = D.assign(k=(20 * D.x).astype(np.uint8))
    narrow, wide = (
        fit("y ~ I((k - 100) ** 2)", one) for one in (table, table.astype({"k": float}))
    )
    assert_allclose(narrow.mean(), wide.mean())


AWKWARD = [
    "a b",
    "a_b",
    "a.b",
    "a:b",
    "a/b",
    "1",
    "Intercept",
    "sigma",
    "class",
    "yield",
    "µg",
    "μg",
]
AWKWARD += ["log(x)", "s", "C", "row", "draw", "s(u) df", " lead", "trail ", "%", "it's", "é" * 150]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(AWKWARD), min_size=4, max_size=4, unique=True))
def test_names_change_nothing(tmp_path_factory, names):
    formula = "y ~ s(`{}`) + `{}` * `{}` + re(`{}`)"
    table = D.rename(columns=dict(zip("xzfg", names, strict=True)))
    model, plain = fit(formula.format(*names), table), fit(formula.format(*"xzfg"))
    assert_allclose(model.mean(table[:9]), plain.mean(D[:9]))
    assert_allclose(model.summary().table, plain.summary().table)
    model.term(f"s( `{names[0]}` )")
    tree, expected = model.to_arviz(table[:3]), plain.to_arviz(D[:3])
    for engine in "h5netcdf", "netcdf4":
        tree.to_netcdf(path := tmp_path_factory.mktemp("export") / "model.nc", engine=engine)
        stored = az.from_netcdf(path)
        for group in "posterior", "constant_data":
            assert len(stored[group].data_vars) == len(expected[group].data_vars)


def test_a_column_is_not_the_expression_that_it_looks_like():
    table = D.assign(
        **{"np.exp(z)": D.x, "x:z": D.g, "f[T.b]": D.x**2, "z over x": D.z**3, "z/x": D.z**2}
    )
    model = fit(
        "y ~ `np.exp(z)` + np.exp(z) + x:z + `x:z` + f + `f[T.b]` + `z over x` + `z/x`", table
    )
    X = np.column_stack(
        [D.x**0, D.x, np.exp(D.z), D.x * D.z, D.g, D.f == "b", D.x**2, D.z**3, D.z**2]
    )
    assert_allclose(model.mean(), X @ np.linalg.lstsq(X, D.y)[0])
    assert len(model.summary().table) == len(model.to_arviz().posterior.data_vars) - 1 == 10


@pytest.mark.parametrize(
    ("term", "twin"),
    [
        ("re(a:b)", "re(both)"),
        ("re(a/b)", "re(a) + re(both)"),
        ("re(a*b)", "re(a) + re(b) + re(both)"),
        ("re(a + b)", "re(a) + re(b)"),
        ("s(x, groups=a:b, n_basis=4)", "s(x, groups=both, n_basis=4)"),
        ("s(x, by=f:b, n_basis=4)", "s(x, by=C(10 * (f == 'b') + b), n_basis=4)"),
    ],
)
def test_operators_on_groups_are_a_formulas(term, twin):
    table = D.assign(a=1 + D.g // 3, b=1 + D.g % 3, both=D.g)
    assert_allclose(fit(f"y ~ {term}", table).mean(), fit(f"y ~ {twin}", table).mean(), atol=1e-6)


def test_nested_groups_are_named_by_their_labels():
    table = D.assign(a=D.g // 3, b=D.g % 3)
    model = fit("y ~ re(a/b)", table)
    assert model.intercepts("re(a:b)").index[4] == (1, 1)
    assert_allclose(model.mean({"a": [0, 9], "b": [9, 9]})[1], model.mean(groups=False)[0])


def test_terms_and_priors_are_found_as_they_were_typed():
    formula = "y ~ z:f+s(x,n_basis = 8,by=f)+s(x,period=3) + s( x,period=5 )+re( g )"
    priors = {"f : z": 1e-6, "s(x,n_basis=8,by=f)": 1e-6, "s(x, by=f)[b]": 3, "re( g )": 1}
    model = fit(formula, priors=priors)
    table = model.summary().table["median"]
    assert abs(table["z:f[a]"]) < 1e-5
    assert table["s(x, by=f)[a] df"] < 1.01 < 4 < table["s(x, by=f)[b] df"]
    for name in "s(x,n_basis = 8,by=f)", "s(x,by=f)":
        assert_array_equal(model.term(name, "b").mean(), model.term("s(x, by=f)[b]").mean())
    assert model.term("s( x,period=5 )").summary().title.endswith("s(x, period=5)")
    assert len(model.intercepts("re( g )")) == 12


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(g)", "C(g)"),
        ("as.factor(g)", "C(g)"),
        ("sqrt(x) + abs(z)", "np.sqrt(x) + np.abs(z)"),
        ("exp10(z)", "I(10**z)"),
        ("Q('x')", "x"),
    ],
)
def test_other_spellings_work(theirs, ours):
    assert_allclose(fit(f"y ~ {theirs}").mean(), fit(f"y ~ {ours}").mean())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x, k=5)", "n_basis="),
        ("y ~ s(x, bs='cc')", "period="),
        ("y ~ x + (1 | g)", r"re\(g\)"),
        ("y ~ I(g^2)", r"Write \*\*"),
        ("cbind(count, g) ~ x", "trials="),
        ("y ~ ifelse(z > 0, 1, 0)", "np.where"),
        ("y ~ re(g // 2)", r"I\(g // 2\)"),
        ("y ~ re(g - count)", r"I\(g - count\)"),
        ("y ~ s(x, by=g * count)", "by=a:b"),
        ("y ~ s(x:z)", r"a \* b"),
        ("y ~ 2:x", r"I\(\)"),
        ("y ~ .", "not supported"),
        ("y ~ s(x) + s(x, n_basis=None)", "collinear"),
    ],
)
def test_what_is_not_ours_gets_our_spelling(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(formula)


LABELS = np.where(D.y > 0.3, "yes", "no").tolist()[::-1]
UNORDERED = {
    "pandas": lambda: pd.DataFrame({"z": D.z, "b": pd.Categorical(LABELS, ["yes", "no"])}),
    "polars": lambda: pl.DataFrame(
        {"z": D.z.to_numpy(), "b": pl.Series(LABELS, dtype=pl.Categorical)}
    ),
    "arrow": lambda: pa.table(
        {
            "z": D.z,
            "b": pa.DictionaryArray.from_arrays([int(k == "no") for k in LABELS], ["yes", "no"]),
        }
    ),
    "arrow in pandas": lambda: UNORDERED["arrow"]().to_pandas(types_mapper=pd.ArrowDtype),
    "a dict of arrow": lambda: {"z": D.z.to_numpy(), "b": UNORDERED["arrow"]()["b"]},
}


@pytest.mark.parametrize("library", UNORDERED)
def test_unordered_levels_are_sorted_in_every_library(library):
    table, plain = UNORDERED[library](), {"z": D.z, "b": LABELS}
    model = fit("b ~ z", table, "bernoulli")
    assert model.summary().facts["success"] == "b is yes, not no"
    assert_allclose(model.mean(), fit("b ~ z", plain, "bernoulli").mean())
    assert fit("z ~ b", table).summary().facts["reference"] == "b is no"


def test_ordered_levels_keep_their_order():
    ordered = pd.DataFrame({"z": D.z, "b": pd.Categorical(LABELS, ["yes", "no"], ordered=True)})
    enum = pl.DataFrame({"z": D.z.to_numpy(), "b": pl.Series(LABELS, dtype=pl.Enum(["yes", "no"]))})
    for table in ordered, enum, pa.table(ordered):
        assert fit("z ~ b", table).summary().facts["reference"] == "b is yes"
    assert (
        fit("y ~ C(g, Treatment(4)) + C(f, Sum)").summary().facts["reference"].endswith(")) is 4")
    )


def test_polars_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import datetime as dt, numpy as np, polars as pl, bayesspline as bsp
ends = dt.datetime(2020, 1, 1), dt.datetime(2020, 2, 9)
table = pl.DataFrame({
    "t": pl.datetime_range(*ends, eager=True, time_zone="Asia/Tokyo"),
    "y": np.sin(np.arange(40) ** 2),
    "f": pl.Series(["a", "b", None, "c"] * 10, dtype=pl.Categorical),
    "g": [2**60, 2**60 + 1, None, 5] * 10,
})
model = bsp.gam("y ~ s(t) + f + re(g)", table, ess=100)
print(len(model.intercepts("re(g)")), np.isnan(model.mean(table)).sum())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["3", "10"]


@pytest.mark.parametrize("terms", ["C(a):x", "C(b):C(c)", "s(x, by=C(a))", "s(x, by=C(c))"])
def test_a_huge_model_is_refused_before_it_is_built(terms):
    rng = np.random.default_rng(0)
    table = {
        name: rng.integers(size, size=50_000)
        for name, size in zip("abc", (3000, 99, 300), strict=True)
    }
    table |= {"x": rng.random(50_000), "y": rng.random(50_000)}
    with pytest.raises(ValueError, match="the limit is 2,000"):
        fit(f"y ~ {terms}", table)


@pytest.mark.parametrize(
    "terms",
    [
        "z + s(x, by=z > 0)",
        "I(z > 0) + z + s(x, by=C(z > 0))",
        "z + s(x) + s(x, by=f) + s(x, by=z > 0)",
        "z + s(x, by=f) + s(x, by=z > 0)",
    ],
)
def test_each_level_of_by_has_its_own_mean(terms):
    truth = 5 * (D.z > 0) + D.z + np.sin(D.x)
    model = fit(f"y ~ {terms}", D.assign(y=np.random.default_rng(1).normal(truth, 0.1)))
    assert np.std(model.mean() - truth) < 0.05
    name = "s(x, by=C(z > 0))" if "C(" in terms else "s(x, by=z > 0)"
    assert model.difference(name, False, True).mean(5.0) == pytest.approx(5, abs=0.15)


def test_numbers_of_any_type_have_ordinary_arithmetic():
    table = D.assign(
        wide=(1e9 * D.x).astype(int), up=D.z > 0, late=D.x > 5, money=list(map(Decimal, D.z))
    )
    model = fit("y ~ I(wide**2) + I(up + late) + money", table)
    X = np.column_stack([D.x**0, D.x**2, 1 * table.up + table.late, D.z])
    assert_allclose(model.mean(), X @ np.linalg.lstsq(X, D.y)[0], rtol=1e-6)


@pytest.mark.parametrize("term", ["I(o.cat.codes)", "I(o >= 'b')", "re(g.astype(str) + f)"])
def test_an_expression_reads_new_columns_as_the_fitted_ones(term):
    table = D.assign(o=pd.Categorical(np.resize(list("abc"), 240), ordered=True))
    model = fit(f"y ~ {term}", table)
    new = {"o": ["c", None], "g": [0, None], "f": ["a", "a"]}
    assert_allclose(model.mean(new)[0], model.mean()[2])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [(7, "7"), ("7", 7.0), (7.0, "7"), ("2020-01-07", pd.Timestamp("2020-01-07"))],
)
@pytest.mark.parametrize("groups", ["g", "g:f"])
def test_a_known_label_of_another_type_is_not_taken_for_new(fitted, given, groups):
    model = fit(f"y ~ re({groups})", D.assign(g=[fitted * (1 + k % 3) for k in range(240)]))
    with pytest.raises(ValueError, match="another type"):
        model.mean({"g": [given], "f": ["a"]})


def test_stated_levels_set_the_success_and_the_reference():
    table = D.assign(k=1 + (D.z > 0), f=np.resize(["a", "a]b", "c"], 240))
    facts = (
        fit("C(k, levels=[2, 1]) ~ f + C(g, levels=range(11, -1, -1))", table, "bernoulli")
        .summary()
        .facts
    )
    assert facts["success"].endswith("is 1, not 2")
    assert facts["reference"] == "f is a; C(g, levels=range(11, -1, -1)) is 11"


def test_random_slopes_are_per_unit_of_their_column():
    small, large = (fit("y ~ re(g, by=z)", D.assign(z=unit * D.z)) for unit in (1, 100))
    assert_allclose(100 * large.intercepts("re(g, by=z)"), small.intercepts("re(g, by=z)"))
    assert_allclose(
        *(unit * m.summary().table.loc["re(g, by=z) sd"] for unit, m in ((1, small), (100, large)))
    )
