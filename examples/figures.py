"""Where the examples save their pictures: the folder in $FIGURES, or build/figures."""

import os
from pathlib import Path


def save(figure, name):
    path = Path(os.environ.get("FIGURES", "build/figures"), f"{name}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print("Saved", path)
