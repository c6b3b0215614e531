"""Whether the site is doing its job, from one reading of the database. Nothing here names a patient."""

import math
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from store import jobs, refusals
from store.console import overview
from store.database import OUTAGES, Database, Record
from store.home import Home
from store.reports import commitments

LANES = ("live", "background", "delivery")
LOW_DISK_BYTES = 2 * 2**30

_BROKER_LAG_S = 3


def silent_s(home: Home) -> float:
    """How many seconds a role may be silent, or due work lie untaken, before that counts as a fault."""
    return 3 * home.settings.work.lease_s


@dataclass
class Health:
    """One reading of a site's state. `problems` has a sentence for each fault of the service."""

    problems: list[str] = field(default_factory=list)
    free_bytes: int = 0
    has_database: bool = False
    queue: list[Record] = field(default_factory=list)
    troubles: list[Record] = field(default_factory=list)
    undelivered: list[Record] = field(default_factory=list)
    commitments: list[Record] = field(default_factory=list)
    refusals: list[Record] = field(default_factory=list)
    beat_ages_s: dict[str, float] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def holds(self) -> Counter[str]:
        return Counter(row.code for row in self.troubles if row.kind == "hold")


def check(home: Home, database: Database) -> Health:
    """Read the site's health: its disk, database, heartbeats and queues."""
    health = Health(free_bytes=home.archive.free_bytes())
    if health.free_bytes < LOW_DISK_BYTES:
        health.problems.append("The archive's disk is nearly full.")
    try:
        with database.transaction() as tx:
            health.queue, health.troubles = overview.queue_counts(tx), overview.troubles(tx)
            health.undelivered, health.beat_ages_s = overview.undelivered(tx), overview.beat_ages_s(tx)
            health.commitments, health.refusals = commitments.by_destination(tx), refusals.totals(tx)
            unattended_s = jobs.unattended_s(tx)
    except OUTAGES:
        health.problems.append("PostgreSQL cannot be reached.")
        return health
    health.has_database = True
    health.problems += _silences(health.beat_ages_s, silent_s(home))
    if unattended_s > silent_s(home):
        health.problems.append("Work is queued and no worker takes it.")
    return health


def works_here(home: Home, database: Database, role: str) -> bool:
    """Whether a role is alive on this host: the web server answers, or any other has a recent heartbeat."""
    if role == "web":
        with suppress(OSError), socket.create_connection((home.settings.http.address, home.settings.http.port), 5):
            return True
        return False
    with database.transaction() as tx:
        ages_s = overview.beat_ages_s(tx)
    names = LANES if role == "worker" else [role]
    return any(ages_s.get(overview.here(name), math.inf) <= silent_s(home) for name in names)


def _silences(ages_s: dict[str, float], most_s: float) -> list[str]:
    """The scheduler beats for Redis whenever it reaches it. A site that never had a receiver needs none."""
    problems = ["The receiver is not running."] if ages_s.get("receiver", 0) > most_s else []
    if ages_s.get("scheduler", math.inf) > most_s:
        problems.append("The scheduler is not running.")
    elif ages_s.get("broker", math.inf) > ages_s["scheduler"] + _BROKER_LAG_S:
        return [*problems, "Redis cannot be reached."]
    return problems + [f"No {lane} worker takes tasks." for lane in LANES if ages_s.get(lane, math.inf) > most_s]
