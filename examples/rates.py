"""The best number of intervals K, and its exact MSE, as n grows.

For degree r and beta = r + 1, MSE is of order K^(-2 beta) + K / n. So the best K grows as
n^(1 / (2 beta + 1)), and the MSE falls as n^(-2 beta / (2 beta + 1)).
"""

import matplotlib.pyplot as plt
import numpy as np
from figures import save

import bayesspline as bsp

SIZES = 1000 * 4 ** np.arange(5)
# Less noise for higher degrees keeps the best K large enough for the rates to show.
SIGMA = 1.0, 0.05, 1e-3, 1e-4


def truth(x):
    return np.sin(2 * np.pi * x)


def mse(n, degree, intervals):
    basis = bsp.BSpline(degree=degree, knots=np.linspace(0, 1, intervals + 1))
    x, at = ((np.arange(size) + 0.5) / size for size in (n, 4001))
    return bsp.sampling_error(x, truth, SIGMA[degree], at=at, basis=basis, lam=0)["mse"].mean()


def best_fits(degree):
    """The best K and its MSE for each n, found by walking K upwards."""
    intervals, results = 4, []
    for n in SIZES:
        error = mse(n, degree, intervals)
        while (better := mse(n, degree, intervals + 1)) < error:
            intervals, error = intervals + 1, better
        results.append((intervals, error))
    return np.transpose(results)


if __name__ == "__main__":
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for degree in range(4):
        share = 1 / (2 * degree + 3)
        for ax, values, theory in zip(axes, best_fits(degree), (share, share - 1), strict=True):
            slope = np.polyfit(np.log(SIZES), np.log(values), 1)[0]
            label = f"degree {degree}: slope {slope:.3f}, theory {theory:.3f}"
            ax.loglog(SIZES, values / values[0], "o-", label=label)
            print(label)
    for ax, name in zip(axes, ("best K", "its MSE"), strict=True):
        ax.set(xlabel="n", ylabel=f"{name}, relative to n = 1,000")
        ax.legend(frameon=False)
    save(figure, "rates")
