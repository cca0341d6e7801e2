"""The summary of a fit, for terminals and notebooks."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesspline.curves.marginals import Marginal
from bayesspline.data import arguments

if TYPE_CHECKING:
    import pandas as pd

# Of a longer table, only the ends are printed.
_ROWS = 150


def _number(value: float) -> str:
    return f"{value:.4g}"


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A table of posterior medians and intervals, with what a reader should know about the fit.

    Attributes
    ----------
    title
        What was fitted.
    facts
        Short descriptions of the data and the priors, by name.
    table
        A DataFrame with a row per quantity, and the columns median, lower and upper.
    prob
        The probability between lower and upper.
    notes
        Anything unusual, such as rows left out or several modes.
    terms
        For a model, a row per term: the `size` of its effect with `lower` and `upper`, its `df`,
        and the `p`-value of no effect. The rows of `table` that say less are then not printed.
    """

    title: str
    facts: Mapping[str, str]
    table: "pd.DataFrame"
    prob: float
    notes: Sequence[str]
    terms: "pd.DataFrame | None" = None
    _hidden: Sequence[str] = ()

    def to_frame(self) -> "pd.DataFrame":
        """Return a copy of the table."""
        return self.table.copy()

    def _shown(self) -> list["pd.DataFrame"]:
        tail = 50 * (1 - self.prob)
        names = {"lower": f"{tail:.6g}%", "upper": f"{100 - tail:.6g}%"}
        tables = [self.table.drop(self._hidden) if self._hidden else self.table]
        if self.terms is not None and len(self.terms):
            shown = ["<0.0001" if p < 1e-4 else f"{p:.2g}" for p in self.terms["p"]]
            tables.insert(0, self.terms.assign(df=self.terms["df"].round(1), p=shown))
        return [table.rename(columns=names) for table in tables]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = [f"  {name:<{width}}  {text}" for name, text in self.facts.items()]
        options: dict[str, Any] = {"float_format": _number, "col_space": 10, "max_rows": _ROWS}
        table = "\n\n".join(one.to_string(**options) for one in self._shown())
        notes = [
            textwrap.fill(note, 88, initial_indent="* ", subsequent_indent="  ")
            for note in self.notes
        ]
        return "\n".join([self.title, *facts, "", table, *([""] if notes else []), *notes])

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<br>{html.escape(name)}: {html.escape(text)}" for name, text in self.facts.items()
        )
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = "".join(
            one.to_html(float_format=_number, border=0, max_rows=_ROWS) for one in self._shown()
        )
        # The two classes stop MathJax from reading dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(self.title)}</strong>{facts}</p>{table}<ul>{notes}</ul></div>"
        )


def tabulate(
    title: str,
    facts: Mapping[str, str],
    marginals: Mapping[str, Marginal],
    prob: float,
    notes: Sequence[str],
) -> Summary:
    """A summary whose table has a row for each of `marginals`."""
    import pandas as pd

    tail = arguments.tail(prob)
    rows = [marginal.quantile([0.5, tail, 1 - tail]) for marginal in marginals.values()]
    table = pd.DataFrame(rows, list(marginals), ["median", "lower", "upper"])
    return Summary(title, facts, table, prob, notes)
