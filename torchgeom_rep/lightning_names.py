"""Lightning has two import names, with separate classes."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def installed_lightnings() -> list[ModuleType]:
    names = {"pytorch_lightning": "pytorch_lightning", "lightning": "lightning.pytorch"}
    return [import_module(module) for package, module in names.items() if find_spec(package)]
