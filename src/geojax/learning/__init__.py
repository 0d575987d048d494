"""Statistics on any space."""

import importlib
import pkgutil

__all__: list[str] = []

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    if _module.ispkg and "._resampling" not in _module.name and "dependence." not in _module.name:
        _package = importlib.import_module(_module.name)
        __all__ += getattr(_package, "__all__", [])
        globals().update(
            {name: getattr(_package, name) for name in getattr(_package, "__all__", [])}
        )
