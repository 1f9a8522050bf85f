"""Measure and remove group bias in machine learning, on compiled kernels.

The public names are listed in `__init__.pyi`. They are loaded on first use, so importing the package costs next to
nothing.
"""

import lazy_loader

__version__ = "0.3.0.dev0"

_SUBMODULES = ("bench", "datasets", "integrations", "kernels", "plot")

_load, _, _names = lazy_loader.attach_stub(__name__, __file__)

__all__ = [name for name in _names if name not in _SUBMODULES]


def __getattr__(name: str) -> object:
    value = _load(name)
    globals()[name] = value  # not every release of lazy_loader keeps it, and each lookup costs an import
    return value


def __dir__() -> list[str]:
    return [*_names, "__version__"]
