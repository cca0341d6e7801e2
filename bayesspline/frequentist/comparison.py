"""`compare`: the posterior beside the usual frequentist fits."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesspline.data import arguments
from bayesspline.data.observations import Observations, Rows
from bayesspline.frequentist.validation import NoBasisError, cross_validate_observations
from bayesspline.learning.request import AUTO
from bayesspline.single.fitting import fit_observations
from bayesspline.single.learnt import LearntPosterior
from bayesspline.single.posterior import Posterior
from bayesspline.smoothing import selection

if TYPE_CHECKING:
    import pandas as pd

_WIDTH_POINTS = 2000
_TEXTBOOK = "textbook posterior"


class Comparison:
    """Several fits of the same rows. `compare` makes it.

    Attributes
    ----------
    fits
        The fits, by name. The first is the posterior.
    """

    def __init__(self, fits: dict[str, Posterior], prob: float) -> None:
        self.fits, self._prob = fits, prob

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A DataFrame with a row per fit.

        lam, df and sigma are posterior medians. loo_error is the weighted mean squared error in
        predicting each row from the others, and band_width is the mean width over the rows of the
        pointwise credible band.
        """
        import pandas as pd

        columns = ["lam", "df", "sigma", "loo_error", "band_width"]
        return pd.DataFrame(
            [self._row(post) for post in self.fits.values()], list(self.fits), columns
        )

    def _row(self, post: Posterior) -> tuple[float, ...]:
        data, sigma, width = post._data, np.nan, np.nan
        if post._smoothing.determines_sigma:
            x = data.rows.x[data.used][:: -(-data.n_rows // _WIDTH_POINTS)]
            band = post.band(post._axis.restore(x), prob=self._prob)
            sigma = post.sigma.median()
            width = np.mean(band.upper - band.lower)
        return (
            post.lam.median(),
            post.df.median(),
            sigma,
            post._loo_error(),
            width,
        )

    def __repr__(self) -> str:
        return str(self.table.to_string(float_format="{:.4g}".format))

    def _repr_html_(self) -> str:
        return str(
            self.table.to_html(
                float_format="{:.4g}".format, border=0, classes="tex2jax_ignore mathjax_ignore"
            )
        )

    def plot(self, axes: Any = None) -> Any:
        """Plot the curves with their bands, and where each lam falls in the textbook posterior.

        Parameters
        ----------
        axes
            Two axes to draw on. The default is a new figure.

        Returns
        -------
        The two axes.
        """
        from bayesspline import plotting

        axes = plotting.new_panels(2, (1.5, 1)) if axes is None else axes
        (name, first), *others = self.fits.items()
        first.plot(axes[0], prob=self._prob, label=name)
        self.fits.get(_TEXTBOOK, first).plot_lam(axes[1])
        grid = first._grid(*first._range(None, None))
        x = first._axis.restore(grid)
        places = plotting.places(first._axis, grid)
        for number, (name, post) in enumerate(others, 1):
            style = {"color": f"C{number}", "lw": 1.2}
            axes[0].plot(places, post.mean(x), label=name, **style)
            if post._smoothing.determines_sigma:
                band = post.band(x, prob=self._prob)
                axes[0].plot(
                    places, np.column_stack([band.lower, band.upper]), ls=":", **style | {"lw": 0.8}
                )
            # In another basis, the same lam has other degrees of freedom than the axis shows.
            if post._basis is None and post._penalty == first._penalty and name != _TEXTBOOK:
                self._mark(axes[1], post.lam.median(), name, style)
        for ax in axes:
            plotting.legend(ax)
        return axes

    @staticmethod
    def _mark(ax: Any, lam: float, name: str, style: dict[str, Any]) -> None:
        low, high = ax.get_xlim()
        if low <= lam <= high:
            ax.axvline(lam, label=name, **style)
        else:
            side, marker = (0.02, "<") if lam < low else (0.98, ">")
            height = 0.05 * len(ax.lines)
            ax.plot(
                side,
                height,
                marker,
                transform=ax.transAxes,
                label=f"{name} (lam = {lam:.2g})",
                **style,
            )


def compare(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    penalty: int | None = None,
    fits: Mapping[str, Posterior] | None = None,
    prob: float = 0.95,
) -> Comparison:
    """Set the posterior beside the GCV, LOOCV and REML splines and a regression spline.

    Where the posterior learns the noise or the roughness, the textbook model's comes next.
    The regression spline is the natural cubic one that `cross_validate` picks. It is left out
    where some row cannot be predicted from the others, as when one x lies very far away.

    Parameters
    ----------
    x, y, data, weights, penalty
        As for `fit`.
    fits
        Your own results of `fit` on the same rows, by name.
    prob
        The probability of the bands.

    Returns
    -------
    Comparison
    """
    observations = Observations(Rows.read(x, y, weights, data))
    prob = arguments.probability(prob)
    if fits is not None and not (
        isinstance(fits, Mapping) and all(isinstance(post, Posterior) for post in fits.values())
    ):
        raise TypeError(
            'fits must map names to results of fit, such as {"mine": bsp.fit(x, y, df=8)}.'
        )
    own = {str(name): post for name, post in (fits or {}).items()}
    criteria = {criterion.upper(): criterion for criterion in selection.CRITERIA}
    for name, post in own.items():
        if name in {"posterior", _TEXTBOOK, *criteria, "regression spline"}:
            raise ValueError(f"fits cannot use the name {name!r}, which a standard fit has.")
        if not observations.same_as(post._data):
            raise ValueError(f"fits[{name!r}] is a fit of other rows, so it cannot be compared.")
    results = {"posterior": fit_observations(observations, None, penalty, None, request=AUTO)}
    if isinstance(results["posterior"], LearntPosterior):
        results[_TEXTBOOK] = fit_observations(observations, None, penalty, None)
    results |= {
        name: fit_observations(observations, None, penalty, lam) for name, lam in criteria.items()
    }
    with contextlib.suppress(NoBasisError):
        results["regression spline"] = cross_validate_observations(observations, None, None).best
    return Comparison(results | own, prob)
