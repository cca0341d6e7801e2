"""Features together, in generated formulas, and the invariances that all must have."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesspline as bsp
from tests.additive.samples import D

TABLE = D[::2].assign(
    w=1 + D.g % 2, o=D.x / 20, f=np.resize(["a", "b", "b"], len(D) // 2), u=D.x * 7 % 1
)
RESPONSES = {
    "gaussian": TABLE.y,
    "student_t": TABLE.y,
    "poisson": TABLE["count"],
    "negative_binomial": TABLE["count"],
    "bernoulli": TABLE["count"] > 0,
    "gamma": np.exp(TABLE.y / 2),
    "tweedie": TABLE["count"] * np.exp(TABLE.y / 9),
    "beta": expit(TABLE.y),
    "ordinal": TABLE["count"].clip(upper=3),
}
CURVES = ["x", "s(x, n_basis=6)", "s(x, by=f, n_basis=5)", "s(x, df=3)", "te(x, u, n_basis=4)"]
OTHERS = ["1", "z", "z * f", "s(z, select=True, n_basis=5)"]
GROUPS = ["re(g)", "re(g, slopes=z)", "s(u, groups=g, n_basis=4)"]


@st.composite
def models(draw):
    family = draw(st.sampled_from(list(RESPONSES)))
    terms = [draw(st.sampled_from(own)) for own in (CURVES, OTHERS, GROUPS)] + ["offset(o)"]
    terms += ["ar(x, groups=g)"] if family == "gaussian" and draw(st.booleans()) else []
    varies = family in ("gaussian", "gamma", "beta") and draw(st.booleans())
    options = {"family": family, "sigma": "~ f" if varies else None, "weights": "w", "ess": 400}
    return "y ~ " + " + ".join(terms), TABLE.assign(y=RESPONSES[family]), options


@settings(max_examples=12)
@given(models())
def test_order_units_and_labels_change_nothing(tmp_path_factory, case):
    formula, table, options = case
    model = bsp.gam(formula, table, **options)
    other = table.assign(x=1e5 * table.x - 7, z=-table.z / 1e3, g=[f"k{99 - g}" for g in table.g])
    moved = bsp.gam(formula, other[::-1], **options)
    draws = model.draws(scale="link")
    gaps = (moved.mean(scale="link")[::-1] - draws.mean(axis=0)) / draws.std(axis=0)
    assert np.abs(gaps).max() < 0.35

    new = pd.concat([table[:5], table[:2].assign(g=[50, 51])])
    whole, path = model.band(new, kind="predictive"), tmp_path_factory.mktemp("model") / "model.nc"
    model.save(path)
    part = bsp.load(path).band(new.iloc[[6, 2]], kind="predictive")
    assert_allclose([part.mean, part.upper], np.array([whole.mean, whole.upper])[:, [6, 2]])
    assert np.isfinite(model.loo()).all()


def test_student_t_noise_does_not_let_a_flexible_model_run_away():
    formula = f"y ~ {CURVES[-1]} + {OTHERS[-1]} + {GROUPS[-1]} + offset(o)"
    robust, normal = (
        bsp.gam(formula, TABLE, family, weights="w") for family in ("student_t", "gaussian")
    )
    assert "NUTS" not in robust.route
    assert np.std(robust.mean() - normal.mean()) < 0.1
