"""The web server's settings."""

from ipaddress import ip_address
from pathlib import Path
from typing import Self

from pydantic import AnyHttpUrl, Field, IPvAnyNetwork, model_validator

from store.settings.rules import Section


class Http(Section):
    address: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    certificate: Path | None = None
    """A PEM certificate chain. With `key`, the console is served over TLS."""
    key: Path | None = None
    proxies: tuple[IPvAnyNetwork, ...] = ()
    """The reverse proxies that end TLS in front of the console. Only they may say who the client is."""
    hosts: tuple[str, ...] = ()
    """The names that browsers use for the console. Loopback names are always accepted."""
    public_url: AnyHttpUrl | None = None
    """Where browsers reach the console, if a container or a proxy gives it another port or scheme than its own."""
    idle_minutes: float = Field(30, gt=0, le=1440)
    session_hours: float = Field(12, gt=0, le=720)
    login_attempts: int = Field(5, ge=1, le=1000)
    lockout_minutes: float = Field(5, gt=0, le=1440)
    upload_mb: int = Field(4096, ge=1)
    upload_files: int = Field(20_000, ge=1)

    @model_validator(mode="after")
    def _certificate_has_its_key(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("TLS needs both http.certificate and http.key")
        return self

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.address).is_loopback
        except ValueError:
            return self.address == "localhost"

    @property
    def is_encrypted(self) -> bool:
        """Whether browsers reach the console over TLS, its own or a proxy's."""
        return bool(self.certificate or self.proxies)

    @property
    def url(self) -> str:
        if self.public_url:
            return str(self.public_url)
        host = (
            self.hosts[0] if self.hosts else {"0.0.0.0": "localhost", "::": "localhost"}.get(self.address, self.address)
        )
        if self.proxies and self.hosts:
            return f"https://{host}/"
        return f"http{'s' * bool(self.certificate)}://{f'[{host}]' if ':' in host else host}:{self.port}/"

    def require_safe(self) -> None:
        if not (self.is_loopback or self.is_encrypted):
            raise ValueError(
                f"The console would carry passwords and patient data in the clear on {self.address}. "
                "Set http.certificate and http.key, or list the reverse proxy that ends TLS in http.proxies."
            )
