"""Bounded caches that live on the object that their results depend on."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
Cache = dict[object, OrderedDict[Hashable, Any]]


class Owner(Protocol):
    """Whatever has a cache must replace it with an empty one when it changes."""

    cache: Cache


def cached(most: int, key: Callable[..., tuple[Owner, Hashable]] | None = None) -> Callable[[F], F]:
    """Keep a function's last `most` results on its first argument, by its other positional arguments.

    `key` names the owner and the key instead. Callers must not change a result.
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def lookup(*arguments: Any) -> Any:
            owner, known_as = key(*arguments) if key else (arguments[0], arguments[1:])
            if (known := owner.cache.get(function)) is None:
                known = owner.cache[function] = OrderedDict()
            if (result := known.get(known_as, known)) is known:
                result = known[known_as] = function(*arguments)
                if len(known) > most:
                    known.popitem(last=False)
            return result

        return cast(F, lookup)

    return decorate
