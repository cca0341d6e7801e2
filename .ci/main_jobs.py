"""What an installed copy must do with only its required dependencies."""

from importlib.resources import files

import arviz as az
import numpy as np
import pymc as pm

import bayesspline as bsp
from bayesspline.pymc import Spline

assert "site-packages" in bsp.__file__
assert files(bsp).joinpath("py.typed").is_file()

x = np.linspace(0, 6, 200)
y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, (8, 200))

post = bsp.fit(x, y[0])
many = bsp.fit_many(x, y, workers=2)
model = bsp.gam("y ~ s(x)", {"x": x, "y": y[0]})
for result in post, many, model:
    assert np.abs(result.band().mean - np.sin(x)).max() < 0.15

post.plot().figure.savefig("fit.png")
post.to_arviz().to_netcdf("fit.nc")
assert 0.08 < az.from_netcdf("fit.nc").posterior["sigma"].mean() < 0.12

model.save("gam.nc")
assert (bsp.load("gam.nc").mean() == model.mean()).all()

with pm.Model():
    assert pm.draw(Spline("f", x, prior_scale=1)(x)).shape == x.shape
print("The installed copy works.")
