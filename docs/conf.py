"""Sphinx settings. The build needs no network."""

import os
import sys
from pathlib import Path

import geojax

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "_ext"))

project = "geojax"
author = copyright = "The geojax developers"
release = geojax.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_design",
    "reference",
    "gallery",
]
exclude_patterns = ["_benchmarks", "_build", "_templates", "jupyter_execute"]
templates_path = ["_templates"]
default_role = "py:obj"
myst_enable_extensions = ["colon_fence", "dollarmath"]
myst_heading_anchors = 3

autosummary_ignore_module_all = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False

nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_in_temp = True
nb_execution_raise_on_error = nb_execution_show_tb = True
nb_merge_streams = True

# The notebooks inherit these. Their data is small, so what they compile needs no optimisation.
os.environ["TQDM_DISABLE"] = "1"
os.environ["MATPLOTLIBRC"] = str(HERE / "matplotlibrc")
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
os.environ.pop("MPLBACKEND", None)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(HERE / "_build" / "jax"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

html_theme = "pydata_sphinx_theme"
html_title = "geojax"
html_static_path = ["_static"]
html_css_files = ["geojax.css"]
html_show_sourcelink = False
html_sidebars = {"index": [], "changelog": [], "contributing": []}
html_theme_options = {"secondary_sidebar_items": [], "footer_end": []}
