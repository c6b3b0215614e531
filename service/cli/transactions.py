"""Reaching a site's database from a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from store.database import Transaction


@contextmanager
def transaction(home: Path | None) -> Iterator["Transaction"]:
    from service.runtime.site import opened
    from store.home import Home

    with opened(Home.at(home)) as database, database.transaction() as tx:
        yield tx
