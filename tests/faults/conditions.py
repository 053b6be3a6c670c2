"""What can be wrong with a run's surroundings, beside the storms that every run meets."""

import random
from typing import NamedTuple

_TABLES = ("sqlite", "duckdb", "postgres")
_INGESTS = ("ingest", "delta", *_TABLES)
_SINKS = ("write", "messages")


class Condition(NamedTuple):
    jobs: tuple[str, ...]
    chance: float
    """That a run of one of those jobs has it."""


CONDITIONS = {
    "policy": Condition(("ingest", "replace", "delta", "kafka", *_SINKS, "mv", "compose", "pipeline"), 0.25),
    "late-412": Condition(("ingest", "replace", "delta", "mv", "pipeline"), 0.2),
    "no-checksums": Condition((*_INGESTS, "replace", "mv", "compose"), 0.2),
    "edited-targets": Condition(("mv",), 0.35),
    "local-folders": Condition((*_INGESTS, "mv"), 0.15),
    "slow-writers": Condition((*_INGESTS, "mv"), 0.1),
    "temporary-names": Condition(_INGESTS, 0.15),
    "touched-files": Condition(_INGESTS, 0.1),
    "moved-project": Condition(_INGESTS, 0.1),
    "full-disk": Condition(("ingest", "replace", "delta", "sqlite", "duckdb", *_SINKS), 0.15),
    "late-kill": Condition(_SINKS, 0.15),
    "sigterm": Condition(_SINKS, 0.15),
    "sighup": Condition(_SINKS, 0.15),
    "spilled-ledger": Condition((*_INGESTS, "replace", "notified", "pipeline"), 0.25),
}


def conditions_for(seed: int, job: str) -> frozenset[str]:
    chance = random.Random(f"conditions {seed}")
    return frozenset(name for name, each in CONDITIONS.items() if chance.random() < each.chance and job in each.jobs)
