"""Successes out of a number of trials."""

from typing import Any

import numpy as np
from scipy.special import bdtr, betaln, logit

from bayesspline.arrays import Floats
from bayesspline.data.groups import Levels, is_factor, read_labels
from bayesspline.families.base import Family, check_counts
from bayesspline.families.links import Logit, expit


class Binomial(Family):
    """Its size is the number of trials. Of two labels, the later is a success."""

    name = "binomial"
    link = Logit()
    dtype = int

    def read_response(self, values: Any, label: str) -> tuple[Floats, dict[str, str]]:
        labels = read_labels(values, label)
        if labels.dtype.kind == "b" or not is_factor(values):
            return super().read_response(labels, label)
        levels = Levels.of(labels)
        if len(levels) != 2:
            raise ValueError(
                f"{label} has {len(levels)} levels, and a binary response needs two. "
                'For levels in order, use family="ordinal".'
            )
        if set(levels.labels) == {0, 1}:
            return super().read_response(labels, label)
        failure, success = levels.labels
        return levels.codes(labels) * 1.0, {"success": f"{label} is {success}, not {failure}"}

    def read_sizes(self, weights: Floats, trials: Floats | None) -> tuple[Floats, Floats]:
        if trials is None:
            return super().read_sizes(weights, None)
        check_counts(trials, "trials", self.name)
        return trials, weights

    def check(self, y: Floats, size: Floats, label: str) -> None:
        check_counts(y, label, self.name)
        if (y > size).any():
            raise ValueError(
                f"{label} must count successes, from 0 up to a whole number of trials. Without "
                "trials=, there is one trial a row. For counts with no upper limit, use "
                'family="poisson", and for grades "ordinal".'
            )

    def start(self, y: Floats, size: Floats) -> Floats:
        return np.asarray(logit((y + 0.5) / (size + 1)))

    def log_density(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        # `softplus` is slower, and its extra digits are of no use in a sum of such terms.
        return np.asarray(y * eta - size * (np.maximum(eta, 0) + np.log(1 + np.exp(-np.abs(eta)))))

    def log_constant(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.asarray(-betaln(size - y + 1, y + 1) - np.log(size + 1))

    def derivatives(
        self, y: Floats, size: Floats, eta: Floats, *parameters: Any
    ) -> tuple[Floats, Floats]:
        share = expit(eta)
        return y - size * share, size * share * (1 - share)

    def slope(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return y - size * expit(eta)

    def cdf(self, y: Floats, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(bdtr(y, size.astype(np.int64), expit(eta)))

    def best_eta(self, y: Floats, size: Floats, *parameters: Any) -> Floats:
        return np.asarray(logit(y / np.maximum(size, 1)).clip(-40, 40))

    def draw(self, rng: np.random.Generator, size: Floats, eta: Floats, *parameters: Any) -> Floats:
        return np.asarray(rng.binomial(size.astype(np.int64), expit(eta)))

    def pymc(self, pm: Any, size: Floats, eta: Any, *parameters: Any) -> tuple[Any, dict[str, Any]]:
        return pm.Binomial, {"n": size.astype(np.int64), "logit_p": eta}

    def expected(self, size: Floats, mean: Floats) -> Floats:
        return size * mean

    def new_size(self, size: Floats) -> float:
        if size.min() < size.max():
            raise ValueError("To predict counts, fit with trials= as the name of a column.")
        return float(size[0])

    def overdispersion_remedy(self, size: Floats) -> str | None:
        return "Add re() of a label for each row" if size.max() > 1 else None
