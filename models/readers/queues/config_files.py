"""Finding the queue configuration in the forms that people keep it in."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from preemption_planner.models.errors import InputError, quoted
from preemption_planner.models.readers.kubernetes.lists import CONFIG_MAPS, is_kubernetes, objects_in
from preemption_planner.models.readers.kubernetes.shapes import ConfigMap, Texts
from preemption_planner.models.readers.queues.config import DEFAULT_CONFIG, SchedulerConfig
from preemption_planner.models.readers.text.documents import (
    Location,
    name_of,
    parse_text,
    read_document,
    text_of,
)
from preemption_planner.models.readers.text.notes import at
from preemption_planner.models.readers.text.shapes import as_text, shaped
from preemption_planner.models.validation import validate

Queues = Location | Mapping[str, Any]

FETCH_COMMAND = "kubectl get configmap yunikorn-configs -n yunikorn -o yaml > yunikorn-configs.yaml"


@dataclass(frozen=True)
class Setup:
    """A queue configuration, and the scheduler's other settings if they came with it."""

    source: str
    config: SchedulerConfig
    settings: Mapping[str, str]
    warnings: tuple[str, ...] = ()


def read_setup(queues: Queues) -> Setup:
    """From `default`, or from a bare `queues.yaml`, ConfigMaps or Helm values in a file or a mapping."""
    if queues == "default":
        return Setup("the default configuration", DEFAULT_CONFIG, {})
    if not isinstance(queues, str | os.PathLike | Mapping):
        raise InputError(f"queues is a path, a mapping or 'default', not {quoted(queues)}")
    source = "queues" if isinstance(queues, Mapping) else name_of(queues)
    document = queues if isinstance(queues, Mapping) else read_document(queues)
    with at(source):
        if is_kubernetes(document):
            maps = objects_in(document, any_config_map=True).config_maps
            if not maps:
                raise InputError(f"has no ConfigMap yunikorn-configs; fetch it with: {FETCH_COMMAND}")
            return setup_from(settings_in(maps), source)
        for settings in _helm_settings(document):
            return setup_from(settings, source)
        return Setup(source, validate(SchedulerConfig, document), {})


def settings_in(maps: Iterable[ConfigMap]) -> dict[str, str]:
    """`yunikorn-configs` overrides `yunikorn-defaults` key by key."""
    ordered = sorted(maps, key=lambda config_map: config_map.metadata.name == CONFIG_MAPS[-1])
    if len({config_map.metadata.name for config_map in ordered}) < len(ordered):
        titles = ", ".join(quoted(config_map.metadata.title) for config_map in ordered[:6])
        raise InputError(
            f"several ConfigMaps could be the scheduler's ({titles}); pass the right one with --queues"
        )
    settings: dict[str, str] = {}
    for config_map in ordered:
        settings |= {key: as_text(value) for key, value in config_map.data.items()}
        for key, data in config_map.binary_data.items():
            if key.endswith(".gz"):
                settings[key.removesuffix(".gz")] = text_of(data, f"binaryData {quoted(key)}")
    return settings


def setup_from(settings: Mapping[str, str], source: str) -> Setup:
    key = f"{settings.get('service.policyGroup') or 'queues'}.yaml"
    if not settings.get(key, "").strip():
        warning = (
            f"{source} has no {quoted(key)}, so YuniKorn's default applies: one queue for each namespace"
        )
        return Setup(source, DEFAULT_CONFIG, settings, (warning,))
    return Setup(source, validate(SchedulerConfig, parse_text(settings[key], key), key), settings)


def _helm_settings(values: object) -> Iterator[dict[str, str]]:
    """The chart's own values, or those of a chart that includes it under some key."""
    if not isinstance(values, Mapping) or "partitions" in values:
        return
    for chart in (values, *(value for value in values.values() if isinstance(value, Mapping))):
        settings = shaped(chart.get("yunikornDefaults") or {}, Texts, "yunikornDefaults")
        # Charts before 1.2 kept the queues under this key.
        if isinstance(legacy := chart.get("configuration"), str):
            settings = {"queues.yaml": legacy} | settings
        if settings or "yunikornDefaults" in chart:
            yield {key: as_text(value) for key, value in settings.items()}
