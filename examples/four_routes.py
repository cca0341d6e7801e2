"""Four routes to the same curve, and how a smoother differs from a projection."""

import matplotlib.pyplot as plt
import numpy as np
from figures import save

import bayesspline as bsp

rng = np.random.default_rng(0)
x, grid = np.sort(rng.random(30)), np.linspace(0, 1, 200)
y, lam, n = np.sin(6 * x) + 0.2 * rng.normal(size=30), 1e-3, 30

post = bsp.fit(x, y, lam=lam)
curves = {"state-space smoother": post.mean(grid)}

N, omega = post.basis.design(x), post.basis.omega()
curves["penalised least squares"] = post.basis.design(grid) @ bsp.solve(N, omega, y, lam).coef

# The minimiser is a line plus a sum of kernels whose weights are orthogonal to lines.
K, cross = bsp.reproducing_kernel(x), bsp.reproducing_kernel(grid, x)
T, lines = np.vander(x, 2), np.vander(grid, 2)
system = np.block([[K + lam * np.eye(n), T], [T.T, np.zeros((2, 2))]])
curves["representer theorem"] = np.hstack([cross, lines]) @ np.linalg.solve(system, [*y, 0, 0])

wide = 1e8  # A nearly flat prior on the line.
covariance = K / lam + wide * T @ T.T + np.eye(n)
curves["GP regression"] = (cross / lam + wide * lines @ T.T) @ np.linalg.solve(covariance, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(x, y, ".", color="0.4")
for (name, curve), width in zip(curves.items(), (8, 5.5, 3, 1), strict=True):
    left.plot(grid, curve, lw=width, label=name)
    print(f"{name}: differs by {abs(curve - post.mean(grid)).max():.0e}")

smoothers = {"6 functions": bsp.fit(x, y, basis=bsp.NaturalSpline(n_basis=6), lam=0)}
smoothers |= {f"lam = {value:g}": bsp.fit(x, y, lam=value) for value in (1e-9, 1e-5, lam, 1e3)}
for name, fit in smoothers.items():
    values = np.linalg.eigvalsh(fit.smoother_matrix())[::-1]
    right.plot(np.arange(1, n + 1), values, ".-", label=f"{name}: trace {values.sum():.1f}")
left.set(xlabel="x", ylabel="y")
right.set(xlabel="rank", ylabel="eigenvalue of S")
left.legend(frameon=False)
right.legend(fontsize="small")
save(figure, "four-routes")
