"""ArviZ export, summaries and plots."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesspline as bsp
from tests.samples import TEXTBOOK, base, mcycle, scattered


@pytest.fixture(scope="module")
def post():
    return bsp.fit("times", "accel", data=mcycle().sample(frac=1, random_state=0), **TEXTBOOK)


def test_arviz_reads_the_posterior(post):
    tree = post.to_arviz()
    table = az.summary(tree, round_to="none")
    assert_allclose(
        table.loc[["sigma", "df"], "mean"], [post.sigma.mean(), post.df.mean()], rtol=0.005
    )
    assert_allclose(np.exp(tree.posterior["log_lam"].median()), post.lam.median(), rtol=0.03)
    assert_allclose((table["mean"].filter(like="f[") - post.mean()) / post.sd(), 0, atol=0.06)
    assert table["ess_bulk"].min() > 3000
    assert az.loo(tree).elpd == pytest.approx(post.loo().sum(), abs=0.4)
    line = bsp.fit("times", "accel", data=mcycle().sample(frac=1, random_state=0), df=2)
    assert list(az.compare({"line": line.to_arviz(), "spline": tree}).index) == ["spline", "line"]


def test_weighted_log_likelihood_gives_loo():
    x, y = base()
    post = bsp.fit(x, y, weights=np.linspace(50, 150, 60), sigma=2.0)
    assert_allclose(
        az.loo(post.to_arviz(20_000), pointwise=True).elpd_i, post.loo(), rtol=0, atol=0.05
    )


@pytest.mark.parametrize("plot", [az.plot_ppc_dist, az.plot_loo_pit, az.plot_lm])
def test_arviz_plots(post, plot):
    assert plot(post.to_arviz(400), backend="matplotlib").viz["figure"].item().axes[0].has_data()


def test_netcdf_round_trip_keeps_dates_and_row_numbers(tmp_path):
    x, y = base()
    dates = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(x.round(3), "D")
    y[3] = np.nan
    tree = bsp.fit(np.tile(dates, 2), np.tile(y, 2)).to_arviz(100)
    tree.to_netcdf(tmp_path / "fit.nc")
    back = az.from_netcdf(tmp_path / "fit.nc")
    assert back.equals(tree)
    assert_array_equal(back.observed_data["row"], np.delete(np.arange(60), 3))


def test_summary(post):
    summary = post.summary(0.8)
    assert_allclose(summary.table.loc["df"], [post.df.median(), *post.df.interval(0.8)])
    assert "133 rows at 94 distinct x" in repr(summary)
    assert "90%" in summary._repr_html_()


def test_names_stay_text():
    x, y = base()
    name, other = r"<b>$\oops$ & co</b>", "$a_$"
    post = bsp.fit(other, name, data={other: x, name: y})
    assert "<b>" not in post._repr_html_()
    for ax in post.plot(label=name), post.plot_residuals():
        ax.figure.canvas.draw()
        assert ax.get_xlabel() == other


def test_plot_draws_the_band(post):
    points, line = post.plot().lines
    assert len(points.get_xdata()) == 133
    assert_allclose(line.get_ydata(), post.mean(line.get_xdata()))


def test_many_points_are_shaded_not_drawn():
    ax = bsp.fit(*scattered(50_000)).plot()
    assert ax.collections[0].get_array().sum() == 50_000


def test_plot_lam_draws_a_density(post):
    lam, density = post.plot_lam().lines[0].get_data()
    assert np.trapezoid(density, np.log(lam)) == pytest.approx(1, abs=0.003)


def test_a_fit_loads_no_heavy_library():
    code = (
        "import sys, bayesspline as bsp; bsp.fit(range(9), [1, 3, 2, 5, 4, 4, 7, 9, 8]).band();"
        "print([m for m in ('pymc', 'arviz', 'matplotlib', 'pandas') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
