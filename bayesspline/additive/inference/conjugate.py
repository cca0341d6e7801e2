"""One Gaussian sigma, which integrates out with the coefficients."""

from dataclasses import replace

import numpy as np

from bayesspline.additive.inference.approximation import Approximation, Draws, possible
from bayesspline.arrays import Floats
from bayesspline.solvers.mixed.system import Factors

# A factor gives one more pair of draws for each so many multiplications that it costs.
_COST_OF_A_PAIR, _MOST_PAIRS = 4e6, 16
# With up to this many coefficients, draws are made along with a costly factor's weight.
_AT_ONCE = 50_000


class Conjugate(Approximation):
    """Only the hyperparameters need weights.

    Where factoring is costly, each value of them serves many draws, as in INLA (Rue, Martino and
    Chopin, 2009). With so many coefficients, the hyperparameters hold little of the uncertainty.
    """

    route = "exact given the scales, with importance sampling over them"

    def _start(self, eta: Floats) -> None:
        sites, self._dof = self._normal_sites(eta)
        self.sites = [sites]
        self.draws_each = 2 * int(np.clip(self.cost / _COST_OF_A_PAIR, 1, _MOST_PAIRS))

    def _above_rounding(self, squares: Floats) -> Floats:
        return np.maximum(squares, 1e-13 * self.sites[0].system.y_squares + 1e-20 * self._dof)

    def improve(self, centre: Floats, factors: list[Factors]) -> bool:
        """Where the fit is nearly perfect, measure y from it."""
        (sites,), design = self.sites, self.mean.design
        if factors[0].squares[0] > 1e-9 * self._dof * sites.system.y_squares:
            return True
        origin = factors[0].mean()
        origin[design.n_shared :] = 0
        system = self.mean.system(sites.weights, sites.target - self.mean.at_rows(origin)[:, 0])
        if not system.y_squares < sites.system.y_squares / 100:
            return True
        self.sites = [sites._replace(system=replace(system, origin=origin[: design.n_shared, 0]))]
        return False

    def noise_variance(self, factors: Factors) -> float:
        return float(self._above_rounding(factors.squares[0]) / self._dof)

    def _integrated(self, log_det: Floats, squares: Floats) -> Floats:
        return np.asarray(-(log_det + self._dof * np.log(self._above_rounding(squares))) / 2)

    def _log_likelihood(self, theta: Floats) -> Floats:
        return self._integrated(*self.system(0, theta).totals(self.precision(0, theta)))

    def propose(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
        if self.draws_each == 2 or self.mean.design.size > _AT_ONCE:
            return self.log_marginal(theta), []
        log_likelihood, *drawn = self._draw(theta, rng)
        return possible(self.log_prior(theta) + log_likelihood), drawn

    def _draw(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """The log likelihood, and antithetic pairs of coefficients and their sigma."""
        size, pairs, count = self.mean.design.size, self.draws_each // 2, theta.shape[1]
        coef, noise = np.empty((size, count, pairs, 2)), np.empty((1, count, pairs, 2))
        log_likelihood = np.empty(count)
        for part, factors in self.system(0, theta).in_parts(self.precision(0, theta)):
            log_likelihood[part] = self._integrated(factors.log_det, factors.squares)
            shape = pairs, len(factors.squares)
            sigma = np.sqrt(self._above_rounding(factors.squares) / rng.chisquare(self._dof, shape))
            z = rng.standard_normal((size, *shape))
            z *= sigma
            drawn = factors.coefficients(z).mT
            coef[:, part, :, 0], noise[0, part] = drawn, sigma.T[..., None]
            np.subtract(2 * factors.mean()[..., None], drawn, out=coef[:, part, :, 1])
        return log_likelihood, coef, noise

    def draws(self, theta: Floats, coefs: list[Floats], rng: np.random.Generator) -> Draws:
        coef, noise = coefs or self._draw(theta, rng)[1:]
        return Draws(
            theta.repeat(self.draws_each, axis=1), [coef.reshape(len(coef), -1)], noise.ravel()
        )

    def dispersion(self, number: int, residuals: Floats, df: float) -> tuple[float, float]:
        return 1.0, self._dof
