"""Which of a model's terms a prediction uses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesspline.additive.design import Covariates, Design
from bayesspline.additive.learning import find
from bayesspline.additive.model import Specification
from bayesspline.additive.sampled import SampledPredictor


def read_names(designs: Sequence[Design], exclude: Any) -> set[str]:
    """The names, as in the summary, of one term or several, as a user wrote them."""
    known: dict[str, list[str]] = {}
    for design in designs:
        known |= {design.prefix + name: [] for name in design.ordinary.owners if name != "1"}
        for term, source in zip(design.terms[1:], design.sources[1:], strict=True):
            known[design.prefix + term.label] = []
            known[design.prefix + source.label] = [design.prefix + source.typed]
    names = [exclude] if isinstance(exclude, str) else exclude or []
    return {find(name, known, "A term in exclude") for name in names}


class Selection(NamedTuple):
    """Whether each of a design's terms is kept, and each of the ordinary term's columns."""

    design: Design
    kept: list[bool]
    ordinary: list[bool]

    @classmethod
    def of(cls, design: Design, excluded: set[str], groups: bool, noise: bool) -> Selection:
        """All but some terms by name, and perhaps but the random ones and the noise."""
        kept = [
            not {design.prefix + term.label, design.prefix + source.label} & excluded
            and (not term.is_noise or (noise and (groups or "groups" not in source.inputs)))
            and (groups or not term.is_random)
            for term, source in zip(design.terms, design.sources, strict=True)
        ]
        owners = design.ordinary.owners
        return cls(design, kept, [design.prefix + name not in excluded for name in owners])

    @property
    def columns(self) -> list[str]:
        """The columns of a table that matter."""
        inputs = self.design.sources[0].inputs
        products = compress(self.design.ordinary.products, self.ordinary)
        ordinary = [name for one in products for text in one for name in inputs[text].columns]
        return ordinary + self.design.columns([False, *self.kept[1:]])

    def read(self, frame: pd.DataFrame, model: Specification) -> Covariates:
        """Read complete rows. The model's typical row stands in for columns that do not matter."""
        if idle := list(set(self.design.columns(self.kept)) - set(frame)):
            fill = model.typical[idle].iloc[np.zeros(len(frame), np.intp)].set_index(frame.index)
            frame = pd.concat([frame, fill], axis=1)
        first, *others = self.design.read(frame, self.kept)
        assert first is not None
        if not all(self.ordinary):
            first = replace(first, x=np.where(self.ordinary, first.x, self.design.ordinary.means))
        return [first, *others]

    def applied(self, predictor: SampledPredictor) -> SampledPredictor:
        """Its draws, with the intercept taking up the average of each term that is left out."""
        parts = zip(self.design.terms, self.design.places, self.kept, strict=True)
        left_out = (
            term.average(predictor.coef[at])
            for term, at, kept in parts
            if not (kept or term.is_random)
        )
        if not (averages := [draws for draws in left_out if draws is not None]):
            return predictor
        coef = predictor.coef.copy()
        coef[self.design.ordinary.names.index("Intercept")] += sum(averages)
        return replace(predictor, coef=coef)
