"""Who is calling, and what their role allows. A route names the role that it needs by its parameter's type."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, cast, get_args

from fastapi import Depends, HTTPException, Request, Security
from fastapi.security import HTTPBearer, SecurityScopes

from service.actions.actor import Actor
from store.console import audit, listings
from store.console.accounts import Role
from store.database import Database, Transaction
from store.home import Home


@dataclass(frozen=True, kw_only=True)
class Caller(Actor):
    """The user behind a request. `csrf` is None for a token."""

    home: Home
    database: Database
    role: Role
    csrf: str | None = None
    must_change_password: bool = False

    def may(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)

    @contextmanager
    def transaction(self, patient: int | None = None) -> Iterator[Transaction]:
        """A transaction, once the patient that the request names is known to exist."""
        with self.database.transaction() as tx:
            if patient is not None and not listings.has_patient(tx, patient):
                raise HTTPException(404, "There is no such patient. Find the patient in the queue.")
            yield tx

    @contextmanager
    def audited(self, kind: audit.Kind, action: str, patient: int | None = None) -> Iterator[Transaction]:
        """A transaction that commits together with its entry in the audit trail."""
        with self.transaction(patient) as tx:
            yield tx
            self.record(tx, kind, action, patient)


# The gate has checked the token. This only puts it, and each route's role, into the OpenAPI description.
_BEARER = HTTPBearer(auto_error=False, scheme_name="token")


def _caller(request: Request, needs: SecurityScopes, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    caller: Caller = request.state.caller
    if not caller.may(role := cast(Role, needs.scope_str)):
        with caller.database.transaction() as tx:
            caller.record(tx, "access", f"Was refused {request.method} {request.scope['route'].path}")
        raise HTTPException(403, f"This needs the {role} role, and yours is {caller.role}. Ask an admin.")
    return caller


Viewer = Annotated[Caller, Security(_caller, scopes=["viewer"])]
Physicist = Annotated[Caller, Security(_caller, scopes=["physicist"])]
Admin = Annotated[Caller, Security(_caller, scopes=["admin"])]
