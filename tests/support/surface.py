"""What programs can depend on: exported names, arguments, fields and flags."""

import inspect

from pydantic import BaseModel

import preemption_planner
from preemption_planner.cli.main import COMMANDS, cli


def _arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name: [n if p.kind < p.KEYWORD_ONLY else None, repr(p.default)] for n, p in enumerate(parameters)
    }


def _model(model):
    schema = model.model_json_schema()
    parts = {model.__name__: schema, **schema.get("$defs", {})}
    own = (
        name for name in dir(model) if not name.startswith(("_", "model_")) and not hasattr(BaseModel, name)
    )
    return {
        "fields": {name: dict.fromkeys(part.get("properties", ())) for name, part in parts.items()},
        "methods": dict.fromkeys(own),
    }


def _flags(command):
    return {
        flag: {
            "default": isinstance(p.default, str | int | float) and p.default,
            "choices": dict.fromkeys(getattr(p.type, "choices", ())),
        }
        for p in command.params
        for flag in p.opts
    }


def surface():
    names = {}
    for name in preemption_planner.__all__:
        value = getattr(preemption_planner, name)
        if not isinstance(value, type):
            names[name] = _arguments(value)
        elif issubclass(value, BaseModel):
            names[name] = _model(value)
        else:
            names[name] = dict.fromkeys(base.__name__ for base in value.__mro__)
    return {"library": names, "commands": {name: _flags(cli.get_command(None, name)) for name in COMMANDS}}
