"""From polynomials to the smoothing spline, on y = 2x + x^2 + noise."""

import matplotlib.pyplot as plt
import numpy as np
from figures import save

import bayesspline as bsp

rng = np.random.default_rng(1)
x = rng.uniform(-3, 3, 50)
y = 2 * x + x**2 + rng.normal(size=50)
knots, grid = [-3, -1.5, 0, 1.5, 3], np.linspace(-3.8, 3.8, 600)

least_squares = {
    "Degree 10: wild in the tails": bsp.Polynomial(10),
    "Bin means: steps": bsp.PiecewisePolynomial(degree=0, knots=knots),
    "Separate cubics: broken pieces": bsp.PiecewisePolynomial(knots=knots),
    "Cubic spline: smooth joins": bsp.BSpline(knots=knots),
    "Natural spline: straight tails": bsp.NaturalSpline(knots=knots),
}
fits = {title: bsp.fit(x, y, basis=basis, lam=0) for title, basis in least_squares.items()}
fits["Smoothing spline: no knots to choose"] = bsp.fit(x, y)

figure, axes = plt.subplots(2, 3, figsize=(12, 7), sharex=True, sharey=True, layout="constrained")
for ax, (title, post) in zip(axes.flat, fits.items(), strict=True):
    ax.plot(grid, 2 * grid + grid**2, "--", color="C3", lw=1, label="truth")
    post.plot(ax, x=grid).set(title=title, ylim=(-7, 25))
    ax.label_outer()
save(figure, "ladder")

figure, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
shown = [
    bsp.Polynomial(4, knots=[-1, 1]),
    bsp.TruncatedPower(degree=1, knots=knots),
    bsp.BSpline(degree=1, knots=knots),
    bsp.BSpline(knots=knots),
    bsp.NaturalSpline(knots=knots),
    bsp.PeriodicSpline(knots=knots),
]
for ax, basis in zip(axes.flat, shown, strict=True):
    basis.plot(ax)
save(figure, "bases")
