"""Restoring a backup into a home whose database is empty. The tables come last, so a failed one can be rerun."""

import os
from pathlib import Path
from threading import Event

from service.operations.backups.checking import Advance, faults, for_each
from service.operations.backups.layout import ARCHIVE, SETTINGS, TABLES, Manifest
from service.operations.backups.taking import copy
from service.plurals import are, counted
from service.runtime.supervisor import supervising
from store import jobs
from store.console import audit
from store.home import Home
from store.maintenance import dump, schema


def restore(folder: Path, home: Home, who: str, advance: Advance, *, salvage: bool = False) -> tuple[Manifest, int]:
    """Restore a backup, but for settings that the home has. With `salvage`, lost objects are left out and counted."""
    manifest = Manifest.read(folder)
    digests = manifest.digests(folder)
    found = faults(digests, advance)
    for path, fault in found.items():
        if not path.is_relative_to(folder / ARCHIVE):
            raise ValueError(f"{path} is {fault}. Use another backup.")
    if found and not salvage:
        raise ValueError(
            f"{counted(len(found), 'file')} of the backup's archive {are(len(found))} missing or damaged. "
            "Use another backup, or --salvage."
        )
    if SETTINGS in manifest.files and not home.settings_file.exists():
        copy(folder / SETTINGS, home.settings_file)
    home.create()
    with supervising(home, Event()) as supervisor, supervisor.start_servers().transaction() as tx:
        if schema.tables(tx):
            place = "The database that database_url names" if home.settings.database_url else str(home.path)
            raise ValueError(f"{place} holds a site already. Restore into an empty one.")
        archived = [path for path in digests if path.is_relative_to(folder / ARCHIVE) and path not in found]
        list(for_each(lambda one: copy(one, home.archive.root / one.relative_to(folder / ARCHIVE)), archived, advance))
        os.sync()
        tx.migrate(manifest.revision)
        dump.load(tx, folder / TABLES, manifest.tables, manifest.sequences)
        tx.migrate()
        jobs.release_all(tx)
        audit.record(tx, who, "command line", "change", f"Restored the backup of {manifest.taken_at:%Y-%m-%d %H:%M %Z}")
    return manifest, len(found) + len(manifest.lost)
