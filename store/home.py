"""A site's folder."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import quote

from platformdirs import site_cache_path, user_cache_path, user_data_path

from store.archive import Archive
from store.settings.site import SiteSettings, load_settings

DATABASE = "deltaomics"

_NEW_SETTINGS = """\
# The settings of this deltaomics site. All are optional.

# Until senders are listed, only programs on this machine can send.
# [[dicom.senders]]
# ae_title = "PLANNING"
# host = "planning.hospital.example"

# [[destinations]]
# name = "pacs"
# ae_title = "PACS"
# host = "pacs.hospital.example"
# port = 104

# [rules.schedule]
# pulses = [3, 2]
# Only if five-fraction plans here are always stopped after three pulses when an adaptation scan follows:
# plan_covers = "schedule"
"""


class NotRunning(Exception):
    """The site's database cannot be reached."""


def programs_folder() -> Path:
    """The folder for downloaded servers. Root's is not under /root, since they run under another account."""
    return site_cache_path("deltaomics") if os.geteuid() == 0 else user_cache_path("deltaomics")


@dataclass(frozen=True)
class Home:
    """A site's folder, with its settings, archive and cache, and the addresses of its servers."""

    path: Path

    @classmethod
    def at(cls, path: Path | None = None) -> Self:
        default = Path("/var/lib/deltaomics") if os.geteuid() == 0 else user_data_path("deltaomics")
        return cls(Path(path or os.environ.get("DELTAOMICS_HOME") or default).expanduser().resolve())

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.require_own()
        for folder in (self.archive.root, self.cache):
            folder.mkdir(mode=0o700, exist_ok=True)
        if not self.settings_file.exists():
            self.settings_file.touch(0o600)
            self.settings_file.write_text(_NEW_SETTINGS)

    def require_own(self) -> None:
        """Root could write here, but the service could not read what root wrote."""
        if os.geteuid() == 0 and self.archive.root.exists() and (owner := self.archive.root.stat().st_uid):
            raise ValueError(f"The site in {self.path} belongs to user {owner}. Run this with `sudo -u '#{owner}'`.")

    @property
    def settings_file(self) -> Path:
        return self.path / "deltaomics.toml"

    @property
    def options_file(self) -> Path:
        return self.path / "options.json"

    @cached_property
    def settings(self) -> SiteSettings:
        return load_settings(self.settings_file)

    @property
    def archive(self) -> Archive:
        return Archive(self.path / "archive")

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def sockets(self) -> Path:
        """A link to the folder of the embedded servers' sockets, which needs a short path of its own."""
        return self.path / "run"

    @property
    def database_url(self) -> str:
        return self.settings.database_url or f"postgresql://{DATABASE}@/{DATABASE}?host={quote(self._socket_folder())}"

    @property
    def broker_url(self) -> str:
        return self.settings.broker_url or f"redis+socket://{self._socket_folder()}/redis.sock"

    def _socket_folder(self) -> str:
        if not self.sockets.is_dir():
            raise NotRunning(f"The service is not running in {self.path}. Start it with `deltaomics serve`.")
        return str(self.sockets.resolve())
