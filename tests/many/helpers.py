"""Panels of curves, and the comparison of each with `fit`."""

import numpy as np
from numpy.testing import assert_allclose

import bayesspline as bsp

GRID = np.array([7.3, -1.0, 2.5, np.nan, 2.5, 11.0, 5.0])


def panel(curves=48, points=30, seed=0, own_x=False):
    """Sines from nearly straight to rough, with noise from slight to overwhelming."""
    rng = np.random.default_rng(seed)
    x = 10 * np.sort(rng.random((curves, points) if own_x else points))
    rate, size = rng.uniform(0, 2, (curves, 1)), 10 ** rng.uniform(-3, 3, (curves, 1))
    noise = 10 ** rng.uniform(-2, 0.5, (curves, 1))
    return x, size * (5 + np.sin(rate * x) + noise * rng.normal(size=(curves, points)))


def with_gaps(y, share=0.3, seed=1):
    return np.where(np.random.default_rng(seed).random(y.shape) < share, np.nan, y)


def assert_each_is_fit(x, y, weights=None, grid=GRID, every=5, tolerance=1e-6, **options):
    """Compare a sample of curves with `fit`, in units of the posterior's own spread."""
    many = bsp.fit_many(x, y, weights=weights, **options)
    table = many.summary()
    for points in None, grid:
        mean, sd, band = many.mean(points), many.sd(points), many.band(points, prob=0.9)
        for i in range(0, len(y), every):
            own = [None if v is None else np.broadcast_to(v, y.shape)[i] for v in (x, weights)]
            post = bsp.fit(own[0], y[i], weights=own[1], **options)
            single = post.band(points, prob=0.9)
            unit = (
                np.nan_to_num(post.sd(points), posinf=0)
                + single.upper
                - single.lower
                + 1e-7 * np.nanmax(np.abs(y[i]))
            )
            ours = [mean[i], band.mean[i], band.lower[i], band.upper[i]]
            theirs = [single.mean, single.mean, single.lower, single.upper]
            assert_allclose(
                (ours - single.mean) / unit, (theirs - single.mean) / unit, 0, tolerance
            )
            assert_allclose(sd[i], post.sd(points), 10 * tolerance, 1e-12 * np.nanmax(np.abs(y[i])))
            for name in "df", "sigma":
                expected = getattr(post, name).quantile([0.5, 0.025, 0.975])
                got = table[[name, f"{name}_lower", f"{name}_upper"]].iloc[i]
                assert_allclose(got, expected, 1e-4, 1e-4 * np.nanstd(y[i]) * (name == "sigma"))
    return many
