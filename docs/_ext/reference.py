"""Fill the API reference from the code, so that no list is kept by hand."""

import importlib
import pkgutil
import re

import geojax
from geojax.geometry import Manifold, MetricSpace

MARKUP = re.compile(r"(?P<literal>`+[^`]*`+)|(?<=[( ])\*(?=[\w.]+[,)])|\|")


def list_public_classes():
    for found in pkgutil.iter_modules(geojax.__path__, "geojax."):
        if found.ispkg and "._" not in found.name:
            module = importlib.import_module(found.name)
            for name in module.__all__:
                if isinstance(cls := getattr(module, name), type):
                    yield f"{found.name}.{name}", cls


def describe_class(cls):
    """Return the interface that a class follows, and the members that it adds to that."""
    interface = next((base for base in (Manifold, MetricSpace) if base in cls.__mro__[1:]), None)
    members = {
        name
        for base in cls.__mro__
        if base.__module__.startswith("geojax")
        for name, member in vars(base).items()
        if (callable(member) or isinstance(member, property))
        and not name.startswith("_")
        and not hasattr(interface, name)
        and member.__doc__
        # A space's methods without sections are hooks for its subclasses.
        and (cls is Manifold or interface is None or "-----" in member.__doc__)
    }
    return {"interface": getattr(interface, "__name__", None), "members": sorted(members)}


def fill_context(app, config):
    config.autosummary_context["described"] = {
        name: describe_class(c) for name, c in list_public_classes()
    }


def escape_markup(app, what, name, obj, options, lines):
    """Keep the star of ``(n, *M.shape)`` and the bars of ``|x|`` from being read as markup."""
    for i, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[i] = MARKUP.sub(lambda match: match["literal"] or "\\" + match[0], line)


def setup(app):
    app.connect("autodoc-process-docstring", escape_markup, priority=400)  # before napoleon
    app.connect("config-inited", fill_context)
    return {"parallel_read_safe": True}
