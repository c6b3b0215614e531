"""Taking a backup. The tables are one snapshot, and every file that they name was durable before it was named."""

import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from service.operations.backups.checking import Advance, digest_of, fault_of, for_each
from service.operations.backups.layout import ARCHIVE, MANIFEST, SETTINGS, TABLES, Manifest
from store.archive import Archive
from store.console import overview
from store.database import Database
from store.home import Home
from store.maintenance import dump, files, schema


def back_up(home: Home, database: Database, folder: Path, earlier: Path | None, advance: Advance) -> Manifest:
    """Back a site up into an empty folder, hard-linking what an `earlier` backup has. A failure leaves it empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is not an empty folder. A backup never overwrites anything: name a new one.")
    if folder.resolve().is_relative_to(home.archive.root.resolve()):
        raise ValueError("A backup cannot lie inside the archive.")
    if earlier:
        Manifest.read(earlier)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if earlier and earlier.stat().st_dev != folder.stat().st_dev:
        raise ValueError(f"{earlier} is on another disk than {folder}, so its files cannot be reused.")
    try:
        with database.transaction() as guard:
            files.keep_still(guard)
            manifest = _write(home, database, folder, earlier, advance)
        # The manifest says that all else is there, so it is written last.
        os.sync()
        (folder / f"{MANIFEST}.part").write_text(manifest.model_dump_json(indent=1))
        (folder / f"{MANIFEST}.part").rename(folder / MANIFEST)
        os.sync()
    except BaseException:
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
    with database.transaction() as tx:
        overview.beat(tx, "backup")
    return manifest


def _write(home: Home, database: Database, folder: Path, earlier: Path | None, advance: Advance) -> Manifest:
    (folder / TABLES).mkdir()
    with database.transaction() as tx:
        tx.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        taken_at, revision = tx.rows("SELECT now(), version_num FROM alembic_version")[0]
        tables, sequences, digests = dump.write(tx, folder / TABLES), schema.sequences(tx), sorted(files.named(tx))
    if home.settings_file.exists():
        shutil.copyfile(home.settings_file, folder / SETTINGS)
    runs = home.archive.training(0).parent
    for path in [path for path in runs.rglob("*") if path.is_file()]:
        with suppress(FileNotFoundError):  # a run that is under way writes its outputs again after a restore
            copy(path, folder / ARCHIVE / path.relative_to(home.archive.root))
    others = {str(path.relative_to(folder)): digest_of(path) for path in sorted(folder.rglob("*")) if path.is_file()}

    def keep(digest: str) -> bool:
        source, target = home.archive.path(digest), Archive(folder / ARCHIVE).path(digest)
        if earlier and not fault_of(kept := Archive(earlier / ARCHIVE).path(digest), digest):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.hardlink_to(kept)
        elif fault_of(source, digest):
            return False
        else:
            copy(source, target)
        return True

    lost = {digest for digest, is_kept in for_each(keep, digests, advance) if not is_kept}
    return Manifest(
        release=version("deltaomics"),
        taken_at=taken_at,
        revision=revision,
        tables=tables,
        sequences=sequences,
        objects=[digest for digest in digests if digest not in lost],
        files=others,
        lost=sorted(lost),
    )


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
