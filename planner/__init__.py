"""What Apache YuniKorn would evict, beside the provably smallest legal set of victims.

The names in `__all__` are the public interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from preemption_planner.public import *


def __getattr__(name: str) -> object:
    # The solver takes half a second to import, which `--help` should not pay for.
    if name.startswith("_") and name != "__all__" or name == "public":
        raise AttributeError(name)
    try:
        return getattr(import_module("preemption_planner.public"), name)
    except AttributeError:
        raise AttributeError(f"module 'preemption_planner' has no attribute {name!r}") from None


def __dir__() -> list[str]:
    return list(import_module("preemption_planner.public").__all__)
