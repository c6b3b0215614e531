"""Telling someone of holds and faults, by webhook or e-mail. A message has counts and fixed words, and no patient."""

import json
import smtplib
import socket
import ssl
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import partial
from http.client import HTTPException

import structlog

from service.runtime.health import Health
from store.home import Home
from store.settings.operations import Email

log = structlog.get_logger()

UNSENT = (OSError, HTTPException, ValueError)
"""What a channel raises when its server does not take a message."""

_TIMEOUT_S = 10
_OF_PATIENTS = "patient "


def channels(home: Home) -> dict[str, Callable[[list[str]], None]]:
    alerts, found = home.settings.alerts, {}
    if alerts.webhook:
        found["webhook"] = partial(_post, str(alerts.webhook), home.settings.http.url)
    if alerts.email:
        found["email"] = partial(_mail, alerts.email, home.settings.http.url)
    return dict(found)


def conditions(health: Health) -> dict[str, str]:
    """What is wrong now: a sentence for each, under a key that lasts as long as it does."""
    faults = [
        *health.problems,
        *(f"Reports are not reaching {row.destination}." for row in health.undelivered if row.failing),
        *(f"{row.destination} does not confirm that it keeps reports." for row in health.commitments if row.error),
    ]
    found = {fault: fault for fault in faults}
    for row in health.troubles:
        sentence = f"A hold needs a decision: {row.code}." if row.kind == "hold" else f"A {row.code} job has failed."
        found[f"{_OF_PATIENTS}{row.patient} {row.kind} {row.id}"] = sentence
    return found


class Alerter:
    """Tells each channel once of a hold or fault, and of a fault's end. It remembers in a file, not the database."""

    def __init__(self, home: Home) -> None:
        self._channels, self._after_s = channels(home), home.settings.alerts.after_s
        self._file = home.path / "alerts.json"
        self._since: dict[str, float] = {}
        self._told: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            self._told = json.loads(self._file.read_text())

    def update(self, health: Health) -> None:
        now, current = time.monotonic(), conditions(health)
        self._since = {key: self._since.get(key, now) for key in current}
        lasting = {key for key, since in self._since.items() if now - since >= self._after_s}
        for name, send in self._channels.items():
            told = set(self._told.get(name, ()))
            # Without the database, nothing is known to be over.
            new, over = lasting - told, told - current.keys() if health.has_database else set()
            counts = Counter(current[key] for key in sorted(new))
            lines = [sentence if count == 1 else f"{sentence} ({count} times)" for sentence, count in counts.items()]
            lines += [f"Over: {key}" for key in sorted(over) if not key.startswith(_OF_PATIENTS)]
            try:
                if lines:
                    send(lines)
            except UNSENT as error:
                log.error("alert not sent", channel=name, cause=type(error).__name__)
                continue
            if new or over:
                self._told[name] = sorted((told | new) - over)
                with suppress(OSError):
                    self._file.write_text(json.dumps(self._told))


def _title() -> str:
    return f"deltaomics on {socket.gethostname()}"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and seem to have been delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, console: str, lines: list[str]) -> None:
    body = {"text": "\n".join([f"{_title()}:", *lines, console]), "alerts": lines, "console": console}
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()


def _mail(email: Email, console: str, lines: list[str]) -> None:
    message, context = EmailMessage(), ssl.create_default_context()
    message["From"], message["To"] = email.sender, ", ".join(email.to)
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=email.sender.partition("@")[2])
    message["Subject"] = " ".join(f"{_title()}: {lines[0]}".split())
    message.set_content("\n".join([*lines, "", console]))
    connect = partial(smtplib.SMTP_SSL, context=context) if email.encryption == "tls" else smtplib.SMTP
    with connect(email.host, email.port, socket.gethostname(), timeout=_TIMEOUT_S) as server:
        if email.encryption == "starttls":
            server.starttls(context=context)
        if email.user and email.password:
            server.login(email.user, email.password.get_secret_value())
        server.send_message(message)
