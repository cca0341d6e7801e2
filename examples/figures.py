"""What the examples share. They save their pictures in $FIGURES, or else in build/figures."""

import os
from pathlib import Path


def save(figure, name):
    path = Path(os.environ.get("FIGURES", "build/figures"), f"{name}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print("Saved", path)


def sample(**options):
    """`pm.sample`, seeded and quiet."""
    import pymc as pm

    return pm.sample(chains=4, random_seed=1, progressbar=False, **options)
