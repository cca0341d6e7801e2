"""Amounts that can be exactly zero: a Poisson number of gamma parts."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import gammainc, pdtr

from bayesspline.arrays import Floats
from bayesspline.compiling import compiled
from bayesspline.data.columns import read_numbers
from bayesspline.families.base import Family, Parameter, check_support, check_varies
from bayesspline.families.links import Log
from bayesspline.terms.priors import Hyperparameter, Uniform

# With more parts than this, the saddlepoint expansion has five digits or more.
_MANY_PARTS, _TERMS = 200, 320
# The series of a tensor has this many terms on each side of the greatest.
_REACH = 16


class _Power(Parameter):
    @property
    def hyperparameter(self) -> Hyperparameter:
        return Uniform(self.name, 1.01, 1.99)


@compiled
def _log_constants(log_y: Floats, log_dispersions: Floats, powers: Floats) -> Floats:
    """The log density at a mean of y, by the series of Dunn and Smyth (2005), for each draw."""
    out = np.zeros((len(powers), len(log_y)))
    logs, ratios = np.empty((2, _TERMS))
    for k, power in enumerate(powers):
        shape, known, log_rest = (2 - power) / (power - 1), 0, math.log(2 - power)
        shift = shape * math.log(shape)
        for i in range(len(log_y)):
            if log_y[i] == -np.inf:
                continue
            log_dispersion = log_dispersions[k, i]
            log_parts = (2 - power) * log_y[i] - log_dispersion - log_rest
            parts = math.exp(log_parts)
            if not parts < _MANY_PARTS:
                log_variance = log_dispersion + power * log_y[i] + math.log(2 * math.pi)
                # The squared coefficient of variation. Its cube matters only near the gamma.
                cv2 = 1 / (parts * (2 - power))
                series = power * (power - 3) / 24 * cv2 * (1 - (power - 1) * (power - 2) * cv2 / 2)
                out[k, i] = series + cv2**3 / 360 - log_variance / 2
                continue
            top = max(int(parts + 0.5), 1)
            while known < top + 12 + 7 * math.sqrt(top):
                known += 1
                logs[known] = math.lgamma(known + 1) + math.lgamma(known * shape)
                ratios[known] = math.exp(logs[known - 1] - logs[known] + shift) if known > 1 else 0
            log_rate = (1 + shape) * log_parts
            rate, total, term = math.exp(log_rate), 1.0, 1.0
            for j in range(top + 1, known + 1):
                term *= rate * ratios[j]
                total += term
                if term < 1e-10:
                    break
            term = 1.0
            for j in range(top, 1, -1):
                term /= rate * ratios[j]
                total += term
                if term < 1e-10:
                    break
            log_sum = top * (log_rate + shift) - logs[top] + math.log(total)
            out[k, i] = log_sum - log_y[i] - parts * (1 + shape)
    return out


@dataclass(frozen=True)
class Tweedie(Family):
    """Its variance is dispersion * mean^power, with a power between 1 and 2.

    sigma is the coefficient of variation at the data's mean, `typical`, and so has no units.
    """

    name = "tweedie"
    link = Log()
    parameters = Parameter("sigma", start=0.0), _Power("power")
    has_dispersion = True

    typical: float = 1.0

    def for_response(self, values: Any, label: str) -> Self:
        return type(self)(float(np.mean(read_numbers(values, label))))

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_support(y, y >= 0, label, "the tweedie family needs values from 0 up")
        check_varies(y, label)

    def start(self, y: Floats, size: Floats) -> Floats:
        return np.log(y + self.typical / 5)

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.log(np.maximum(y, 1e-200 * self.typical))

    def _dispersion(self, sigma: Any, power: Any) -> Any:
        return sigma**2 * self.typical ** (2 - power)

    def reported(self, parameters: dict[str, Floats]) -> dict[str, Floats]:
        if "sigma" not in parameters:
            return parameters
        return {"dispersion": self._dispersion(**parameters), "power": parameters["power"]}

    def _terms(self, y: Floats, eta: Floats, sigma: Any, power: Any) -> tuple[Floats, Floats]:
        """y mean^(1 - power) and mean^(2 - power), over the dispersion."""
        second = np.exp((2 - power) * (eta - math.log(self.typical))) / sigma**2
        return y * np.exp(-eta) * second, second

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        (first, second), power = self._terms(y, eta, *parameters), parameters[1]
        return np.asarray(first / (1 - power) - second / (2 - power))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        sigma, power = parameters
        shape, rows = np.broadcast(y, sigma, power).shape, len(y)
        with np.errstate(divide="ignore"):
            log_y = np.log(y, dtype=float)
        log_dispersions = np.broadcast_to(np.log(self._dispersion(sigma, power)), shape).T
        powers = np.resize(power, shape[1]).astype(float)
        greatest = _log_constants(log_y.reshape(rows), log_dispersions.astype(float), powers).T
        at_y = np.exp((2 - power) * (log_y - math.log(self.typical))) / sigma**2
        return np.asarray(greatest - at_y / ((1 - power) * (2 - power)))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        (first, second), power = self._terms(y, eta, *parameters), parameters[1]
        return first - second, (power - 1) * first + (2 - power) * second

    def _compound(self, mean: Any, sigma: Any, power: Any) -> tuple[Any, Any, Any]:
        """The expected number of parts, and the shape and scale of each."""
        parts = (mean / self.typical) ** (2 - power) / (sigma**2 * (2 - power))
        shape = (2 - power) / (power - 1)
        return parts, shape, mean / (parts * shape)

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        parts, shape, scale = self._compound(np.exp(eta), *parameters)
        # Where the parts are many, each term stands for a run of their numbers.
        step = np.maximum(np.floor(np.sqrt(parts) / 8), 1)
        count = np.maximum(np.floor(parts - 6 * np.sqrt(parts)), 0)
        total = below = pdtr(count, parts)
        while (below < 1 - 1e-9).any():
            above = pdtr(count + step, parts)
            total = total + (above - below) * gammainc((count + (step + 1) / 2) * shape, y / scale)
            count, below = count + step, above
        return np.asarray(total)

    def mass(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray((y == 0) * np.exp(-self._compound(np.exp(eta), *parameters)[0]))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        parts, shape, scale = self._compound(np.exp(eta.clip(-300, 300)), *parameters)
        return np.asarray(rng.gamma(rng.poisson(np.minimum(parts, 1e17)) * shape, scale))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        import pytensor.tensor as pt

        def draw(parts: Any, shape: Any, scale: Any, size: Any) -> Any:
            count = pm.Poisson.dist(parts, size=size)
            return (count > 0) * pm.Gamma.dist(pt.maximum(count, 1) * shape, 1 / scale, size=size)

        def log_density(y: Any, parts: Any, shape: Any, scale: Any) -> Any:
            units = pt.where(y > 0, y / scale, 1.0)
            log_rate = pt.log(parts) + shape * pt.log(units)
            top = pt.exp((log_rate - shape * pt.log(shape)) / (1 + shape))
            # A smooth series loses nothing if it is read at steps below the sd of its terms.
            step = pt.maximum(pt.floor(0.8 * pt.sqrt(top / (1 + shape))), 1)
            first = pt.maximum(pt.floor(top) - _REACH * step, 1)
            j = first + step * np.arange(2 * _REACH + 1).reshape(-1, *[1] * first.ndim)
            terms = j * log_rate - pt.gammaln(j + 1) - pt.gammaln(j * shape)
            positive = pm.math.logsumexp(terms, 0, keepdims=False) + pt.log(step / (units * scale))
            return pt.where(y > 0, positive - units, 0.0) - parts

        given = self._compound(pm.math.exp(eta), *parameters)
        return Custom(pm, given, draw, log_density), {}


@dataclass(frozen=True)
class Custom:
    """A `pm.CustomDist` with its arguments, which is called as PyMC's own distributions are."""

    pm: Any
    given: tuple[Any, ...]
    draw: Any
    log_density: Any

    def __call__(self, name: str, **options: Any) -> Any:
        return self.pm.CustomDist(
            name, *self.given, dist=self.draw, logp=self.log_density, **options
        )

    def dist(self) -> Any:
        """The variable outside any model."""
        return self.pm.CustomDist.dist(*self.given, dist=self.draw, logp=self.log_density)
