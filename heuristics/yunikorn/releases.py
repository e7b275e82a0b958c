"""The points in which YuniKorn's releases and proposals differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    name: str
    # On a required node, free space counts towards the ask (YUNIKORN-3501).
    counts_free_space: bool = False


RELEASES = (Release("yunikorn"), Release("yunikorn-3501", counts_free_space=True))
