"""Sphinx's settings for `make docs`."""

import logging
import sys
from pathlib import Path

from bayesspline import __version__

# The theme would turn on every library's notes, and PyTensor and PyMC turn on their own.
logging.basicConfig(level=logging.WARNING)
for library in "pytensor.configparser", "pymc":
    logging.getLogger(library).setLevel(logging.WARNING)

sys.path.append(str(Path(__file__).parent))

project = "bayesspline"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "executed"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
