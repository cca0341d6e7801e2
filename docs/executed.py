"""A Sphinx extension that runs each page's Python blocks, and shows their output and figures."""

import ast
import contextlib
import io
import re
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.M | re.S)


def run(code, variables):
    """What a block prints, and then its last value unless that is drawn or an array."""
    statements, printed = ast.parse(code).body, io.StringIO()
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(action="ignore"):
        exec(compile(ast.Module(statements, []), "<block>", "exec"), variables)
        value = eval(ast.unparse(last), variables)
    shown = type(value).__module__.startswith(("bayesspline", "pandas"))
    # What is left of a progress bar is no part of the result.
    text = "" if "pm.sample(" in code else printed.getvalue()
    return (text + (repr(value) if shown else "")).rstrip()


def execute(app, page, source):
    folder, variables = Path(app.outdir, "_executed"), {}
    folder.mkdir(parents=True, exist_ok=True)

    def with_output(match):
        text = run(match[1], variables)
        parts = [match[0], f"```text\n{text}\n```\n" if text else ""]
        for number in plt.get_fignums():
            name = f"{page}-{match.start()}-{number}.png"
            plt.figure(number).savefig(folder / name, dpi=90)
            image = f'<img src="_executed/{name}" alt="The plot that the code above draws">'
            parts.append(f"```{{raw}} html\n{image}\n```\n")
        plt.close("all")
        return "\n".join(parts)

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        source[0] = BLOCK.sub(with_output, source[0])


def setup(app):
    plt.switch_backend("Agg")
    app.connect("source-read", execute)
    app.connect("include-read", lambda app, _, page, content: execute(app, page, content))
    return {"parallel_read_safe": True}
