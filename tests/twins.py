"""Slow, plain versions of the mathematics that share no code with the package."""

import math
from types import SimpleNamespace

import gmpy2
import mpmath
import numpy as np
from scipy import optimize, stats
from scipy.special import gammaln

to_mpfr = np.vectorize(gmpy2.mpfr, otypes=[object])


def precise(x, y, lam, penalty=2, weights=None, at=()):
    """A textbook Kalman smoother in 1,200-bit arithmetic, with sigma = 1 and a huge start variance.

    Returns the state's mean and variance at x followed by `at`, with df and the log evidence.
    """
    m, n = penalty, len(x)
    weights = np.ones(n) if weights is None else weights
    with gmpy2.context(precision=1200):
        places, values, w = to_mpfr(np.append(x, at)), to_mpfr(y), to_mpfr(weights)
        huge, order = gmpy2.mpfr(10) ** 100, np.argsort(np.append(x, at), kind="stable")
        mean, cov = to_mpfr(np.zeros(m)), to_mpfr(np.eye(m)) * huge
        fact, here, steps = [math.factorial(k) for k in range(m)], places[order[0]], []
        log_density = m * gmpy2.log(2 * gmpy2.const_pi() * huge) / 2
        for i in order:
            h, here = places[i] - here, places[i]
            move = np.array(
                [[h ** (c - r) / fact[c - r] if c >= r else 0 for c in range(m)] for r in range(m)]
            )
            noise = np.array(
                [
                    [h ** (r + c + 1) / ((r + c + 1) * fact[r] * fact[c]) for c in range(m)]
                    for r in range(m)
                ]
            )[::-1, ::-1]
            mean, cov = move @ mean, move @ cov @ move.T + noise / lam
            inverse, error = (1 / (cov[0, 0] + 1 / w[i]), values[i] - mean[0]) if i < n else (0, 0)
            steps.append((i, move, mean, cov, inverse, error))
            if i < n:
                log_density -= (gmpy2.log(2 * gmpy2.const_pi() / inverse) + error**2 * inverse) / 2
                mean = mean + cov[0] * (error * inverse)
                cov = cov - np.outer(cov[0], cov[0] * inverse)
        score, information = to_mpfr(np.zeros(m)), to_mpfr(np.zeros((m, m)))
        means, variances = np.empty((2, len(places), m))
        for i, move, mean, cov, inverse, error in reversed(steps):
            passed = to_mpfr(np.eye(m))
            passed[:, 0] -= cov[0] * inverse
            score, information = passed.T @ score, passed.T @ information @ passed
            score[0] += error * inverse
            information[0, 0] += inverse
            means[i] = mean + cov @ score
            variances[i] = np.diag(cov) - ((cov @ information) * cov).sum(axis=1)
            score, information = move.T @ score, move.T @ information @ move
        design = np.array([(places[:n] - here) ** k / fact[k] for k in range(m)])
        with mpmath.workprec(1200):
            gram = mpmath.matrix([[str(v) for v in row] for row in design @ design.T])
            log_evidence = float(log_density) + float(mpmath.log(mpmath.det(gram))) / 2
    return SimpleNamespace(
        mean=means,
        variance=variances,
        df=math.fsum(weights * variances[:n, 0]),
        log_evidence=log_evidence,
    )


def textbook_spline(x, y, lam, weights):
    """(N'WN + lam Omega)^-1 N'Wy in 60 digits, with the natural cubic basis written out."""
    with mpmath.workdps(60):
        knots, n = [mpmath.mpf(v) for v in x], len(x)

        def d(k, t, deriv):
            power, factor = (3, 1) if deriv == 0 else (1, 6)
            return (
                factor
                * (max(t - knots[k], 0) ** power - max(t - knots[-1], 0) ** power)
                / (knots[-1] - knots[k])
            )

        def row(t, deriv):
            line = [1, t] if deriv == 0 else [0, 0]
            return line + [d(k, t, deriv) - d(n - 2, t, deriv) for k in range(n - 2)]

        N = mpmath.matrix([row(t, 0) for t in knots])
        omega = mpmath.zeros(n)
        for a, b in zip(knots[:-1], knots[1:]):  # noqa: B905, RUF007
            for t, share in (a, 1), ((a + b) / 2, 4), (b, 1):  # Simpson's rule is exact here.
                second = mpmath.matrix(row(t, 2))
                omega += second * second.T * (share * (b - a) / 6)
        W = mpmath.diag(list(weights))
        coef = mpmath.lu_solve(N.T * W * N + lam * omega, N.T * W * mpmath.matrix(list(y)))
        return np.array(list(N * coef), dtype=float)


def wiener_kernel(s, t, penalty, derivs=(0, 0)):
    """Cov(f^(i)(s), f^(j)(t)) for an integrated Wiener process that starts at zero."""
    nodes, shares = np.polynomial.legendre.leggauss(4)
    s, t = np.asarray(s)[:, None, None], np.asarray(t)[None, :, None]
    end, (a, b) = np.minimum(s, t), (penalty - 1 - d for d in derivs)
    u = end * (nodes + 1) / 2
    return ((s - u) ** a * (t - u) ** b * end * shares / 2).sum(-1) / (
        math.factorial(a) * math.factorial(b)
    )


class DenseGP:
    """Universal kriging with dense matrices and sigma = 1, for x and points above `origin`."""

    def __init__(self, x, y, penalty=2, weights=None, origin=0.0):
        self.x, self.y, self.m, self.origin = np.asarray(x) - origin, np.asarray(y), penalty, origin
        self.weights = np.ones(len(x)) if weights is None else weights
        self.kernel = wiener_kernel(self.x, self.x, penalty)
        self.design = self.polynomials(self.x, 0)
        root = np.sqrt(self.weights)
        contrasts = (
            np.linalg.qr(root[:, None] * self.design, mode="complete")[0][:, penalty:]
            * root[:, None]
        )
        self.eigenvalues, vectors = np.linalg.eigh(contrasts.T @ self.kernel @ contrasts)
        self.z = vectors.T @ contrasts.T @ self.y

    def polynomials(self, t, deriv):
        return np.column_stack(
            [math.perm(k, deriv) * t ** max(k - deriv, 0) for k in range(self.m)]
        )

    def predict(self, at, lam, deriv=0):
        at, n = np.asarray(at) - self.origin, len(self.x)
        system = np.block(
            [
                [self.kernel + lam * np.diag(1 / self.weights), self.design],
                [self.design.T, np.zeros((self.m,) * 2)],
            ]
        )
        cross = np.vstack(
            [wiener_kernel(self.x, at, self.m, (0, deriv)), self.polynomials(at, deriv).T]
        )
        solved = np.linalg.solve(system, cross)
        return solved[:n].T @ self.y, (
            wiener_kernel(at, at, self.m, (deriv, deriv)) - cross.T @ solved
        ) / lam

    def squares(self, lam):
        return (self.z**2 / (1 + np.divide.outer(self.eigenvalues, lam).T)).sum(-1)

    def df(self, lam):
        return self.m + (self.eigenvalues / np.add.outer(lam, self.eigenvalues)).sum(-1)

    def log_evidence(self, lam, sigma=None, a=0.0, b=0.0):
        """The log density of unweighted orthonormal contrasts, for one lam."""
        basis = np.linalg.qr(self.design, mode="complete")[0][:, self.m :]
        cov, z = basis.T @ (self.kernel / lam + np.diag(1 / self.weights)) @ basis, basis.T @ self.y
        if sigma:
            return stats.multivariate_normal(cov=sigma**2 * cov).logpdf(z)
        if a:
            return stats.multivariate_t(shape=b / a * cov, df=2 * a).logpdf(z)
        half = len(z) / 2
        return (
            gammaln(half)
            - half * np.log(np.pi * z @ np.linalg.solve(cov, z))
            - np.linalg.slogdet(cov)[1] / 2
        )

    def default_prior(self, lam):
        """The log density of log lam."""
        ratio = np.sqrt(self.eigenvalues.sum() / self.weights.sum() / lam * self.weights.mean())
        return stats.halfcauchy(scale=3).logpdf(ratio) + np.log(ratio / 2)

    def weigh(self, lam, log_prior=None):
        """Posterior weights on an even grid of log lam, with sigma unknown."""
        log_det = np.log1p(np.divide.outer(self.eigenvalues, lam)).sum(0)
        log_weights = (log_prior or self.default_prior)(lam) - (
            log_det + len(self.z) * np.log(self.squares(lam))
        ) / 2
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.sum()


def mixture_quantile(prob, means, scales, weights, dof):
    """A quantile of a Student-t mixture, by bracketing."""
    own = means + scales * stats.t.ppf(prob, dof)
    return optimize.brentq(
        lambda v: stats.t.cdf((v - means) / scales, dof) @ weights - prob,
        own.min() - 1e-9,
        own.max() + 1e-9,
        xtol=1e-15,
        maxiter=500,
    )
