"""Sphinx's settings for `make docs`."""

import logging

from bayesspline import __version__

# Under Sphinx, PyTensor's notes on its own settings would fill the output.
logging.getLogger("pytensor.configparser").setLevel(logging.WARNING)

project = "bayesspline"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
