"""Logging in and out."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from service import accounts
from service.web.access import Viewer
from service.web.admission import SESSION_COOKIE, client_of
from service.web.bodies import Done
from service.web.pages import page
from store.console import audit
from store.console.accounts import end_session

router = APIRouter(tags=["Account"])

_FORM_COOKIE = "deltaomics_login"
Field = Annotated[str, Form()]


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=request.scope["scheme"] == "https")


def _form(request: Request, status: int = 200, message: str = "") -> Response:
    csrf = request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe(32)
    response = page("login.html", None, csrf=csrf, message=message)
    response.status_code = status
    set_cookie(request, response, _FORM_COOKIE, csrf)
    return response


@router.get("/login", include_in_schema=False)
def login_page(request: Request) -> Response:
    return _form(request)


@router.post("/login", include_in_schema=False)
def log_in(request: Request, name: Field = "", password: Field = "", csrf: Field = "") -> Response:
    database, http, client = request.app.state.database, request.app.state.home.settings.http, client_of(request)
    if not (csrf and secrets.compare_digest(csrf.encode(), request.cookies.get(_FORM_COOKIE, "").encode())):
        return _form(request, 403, "The form had expired. Try again, with cookies allowed.")
    try:
        account = accounts.verify(database, http, name, password, client)
    except accounts.Throttled as error:
        return _form(request, 429, str(error))
    if account is None:
        return _form(request, 401, "The name or the password is wrong.")
    with database.transaction() as tx:
        secret = accounts.start_session(tx, http, account.name)
        audit.record(tx, account.name, client, "access", "Logged in")
    wanted = request.query_params.get("next", "")
    response = RedirectResponse(wanted if re.fullmatch(r"/\w[\w/?=&%.:+-]*", wanted, re.ASCII) else "/", 303)
    set_cookie(request, response, SESSION_COOKIE, secret)
    return response


@router.post("/api/logout")
def log_out(caller: Viewer, request: Request, response: Response) -> Done:
    """End the browser's session."""
    with caller.audited("access", "Logged out") as tx:
        end_session(tx, accounts.digest(request.cookies.get(SESSION_COOKIE, "")))
    response.delete_cookie(SESSION_COOKIE)
    return Done(message="You are logged out.")
