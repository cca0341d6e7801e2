"""Names in a formula: any column's as an identifier, and R's with our spelling of each."""

import keyword
import re

_STRING = r"""("[^"]*"|'[^']*')"""
# Python cannot read these as names: it reserves the words, and normalises other alphabets.
_RESERVED = "as|break|class|def|del|except|from|global|import|pass|raise|return|try|with|yield"
_AWKWARD = re.compile(rf"{_STRING}|`([^`]*)`|\b(?!as\.)({_RESERVED}|\w*[^\W\x00-\x7f]\w*)\b")
_ENCODED = re.compile(r"_name_([0-9a-f]*)_")

_FUNCTIONS = {
    "t2": "Write te(x, z), with groups= for a surface in each group.",
    "corAR1": "Add the term ar(t).",
    "corCAR1": "Add the term ar(t).",
    "ns": "For a natural spline, write s(x, basis=NaturalSpline(n_basis=5)), or cr(x, df=4).",
    "cbind": 'Put the successes before ~, and name their total with trials="n".',
    "ifelse": "Write np.where(test, yes, no).",
    "interaction": "Write a:b.",
    "relevel": 'Write C(f, Treatment("reference")).',
    "cut": "Write pd.cut(x, [0, 10, 20]), with pandas imported as pd.",
    "c": "Write a list, such as [1, 2].",
    "TRUE": "Write True.",
    "FALSE": "Write False.",
}
_OPTIONS = {
    "k": "Write n_basis=.",
    "bs": (
        'The default is a cubic spline. For "cr" write basis=NaturalSpline(), for "ps" '
        'penalty=Difference(2), for "cc" period=, for "re" re(g), and for "fs" s(x, groups=g).'
    ),
    "sp": "Write lam=.",
    "m": "Write penalty=.",
    "fx": "Write df=, or for no penalty cr(x, df=5).",
}


def encoded(name: str) -> str:
    """An identifier that stands for a name, and for no other."""
    return f"_name_{name.encode().hex()}_"


def decoded(identifier: str) -> str:
    """The name for which an identifier stands."""
    match = _ENCODED.fullmatch(identifier)
    return bytes.fromhex(match[1]).decode() if match else identifier


def identifier(name: str) -> str:
    """A name itself if Python reads it as that, and else `encoded`."""
    plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return name if plain else encoded(name)


def with_identifiers(text: str) -> str:
    """A formula in which every name is an identifier."""

    def rewritten(match: re.Match[str]) -> str:
        return match[1] or identifier(match[3] or match[2])

    text = re.sub(rf"{_STRING}|(`[^`]*`)|\bas\.(?=factor\()", r"\1\2", text)
    return _AWKWARD.sub(rewritten, text)


def shown(source: str, quoted: bool = False) -> str:
    """Source with its names as they were written: in backticks only if `quoted`."""

    def name(match: re.Match[str]) -> str:
        text = decoded(match[0])
        return f"`{text}`" if quoted else text

    return _ENCODED.sub(name, source)


def colons_as_operators(source: str) -> str:
    """Source in which R's ":" is "@", which Python can parse."""
    return re.sub(rf"{_STRING}|:", lambda match: match[1] or "@", source)


def function_hint(name: str) -> str | None:
    """Our spelling of one of R's functions or constants."""
    return _FUNCTIONS.get(name)


def option_hint(name: str) -> str | None:
    """Our spelling of one of the options of mgcv's s()."""
    return _OPTIONS.get(name)
