"""Administering users."""

from fastapi import APIRouter, Response

from service import accounts
from service.web.access import Admin
from service.web.bodies import Body, Done, Json
from service.web.pages import page
from service.web.routes.administration.account import Secret
from store.console.accounts import Role, every_account

router = APIRouter(tags=["Administration"])


class NewUser(Body):
    name: str
    role: Role


class Access(Body):
    role: Role | None = None
    enabled: bool | None = None


@router.get("/api/users")
def users(caller: Admin) -> Json:
    """Every user."""
    with caller.database.transaction() as tx:
        return {"users": [row._asdict() for row in every_account(tx)]}


@router.get("/users", include_in_schema=False)
def users_page(caller: Admin) -> Response:
    return page("users.html", caller, **users(caller))


@router.post("/api/users")
def add_user(caller: Admin, body: NewUser) -> Secret:
    """Add a user, who gets a one-time password."""
    with caller.audited("change", f"Added user {body.name} as {body.role}") as tx:
        password = accounts.add(tx, body.name, body.role)
    return Secret(message=f"Give {body.name} this one-time password.", secret=password)


@router.post("/api/users/{name}")
def set_access(caller: Admin, name: str, body: Access) -> Done:
    """Change a user's role, or disable or enable the user."""
    with caller.audited("change", f"Set user {name} to {body.model_dump_json(exclude_none=True)}") as tx:
        accounts.set_access(tx, name, body.role, body.enabled)
    return Done(message=f"The access of {name} is changed.")


@router.post("/api/users/{name}/password")
def reset_password(caller: Admin, name: str) -> Secret:
    """Replace a user's password with a one-time one."""
    with caller.audited("change", f"Reset the password of {name}") as tx:
        password = accounts.set_password(tx, name)
    return Secret(message=f"Give {name} this one-time password.", secret=password)
