"""Gives calls their meanings within a region, in a file for each family. `meanings.py` says what a meaning is."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
