"""What the arguments `noise` and `adaptive` ask for."""

from typing import Any, NamedTuple

from bayesspline.data import arguments
from bayesspline.learning.parts import Correlation, Kind, NoiseWalk, RoughnessWalk

_NOISES: dict[str, Kind] = {"varying": NoiseWalk, "correlated": Correlation}


class Request(NamedTuple):
    """The parts that a model must have, those that it may, and whether its noise is Student-t."""

    needed: tuple[Kind, ...] = ()
    optional: tuple[Kind, ...] = ()
    robust: bool = False

    @classmethod
    def read(cls, noise: Any, adaptive: Any, **textbook_options: Any) -> Request:
        """Interpret the two arguments, beside those that state the textbook model."""
        given = list(noise) if isinstance(noise, list | tuple | set) and noise else [noise]
        known = ["auto", "constant", *_NOISES, "student_t"]
        names = {arguments.one_of("noise", name, known) for name in given}
        if len(names) > 1 and names & {"auto", "constant"}:
            raise ValueError('In noise=, "auto" and "constant" each go alone.')
        needed = [kind for name, kind in _NOISES.items() if name in names]
        optional = list(_NOISES.values()) if "auto" in names else []
        if isinstance(adaptive, str):
            arguments.one_of("adaptive", adaptive, ["auto"])
            optional.append(RoughnessWalk)
        elif arguments.flag("adaptive", adaptive):
            needed.append(RoughnessWalk)
        request = cls(tuple(needed), tuple(optional), "student_t" in names)
        stated = [name for name, value in textbook_options.items() if value is not None]
        if stated and request.insists:
            raise ValueError(
                f"{stated[0]}= is for the textbook model, which has normal, constant, independent "
                "noise and one lam. Leave it out, or leave out noise= and adaptive=."
            )
        return TEXTBOOK if stated else request

    @property
    def insists(self) -> bool:
        """Whether the textbook model is ruled out."""
        return bool(self.needed) or self.robust


TEXTBOOK = Request()
AUTO = Request.read("auto", "auto")
