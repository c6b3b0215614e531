"""Who gets in, and to what: the console's own application over a real database."""

import re
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy.exc import DBAPIError

from service import accounts
from service.runtime.processes import free_port, is_listening
from service.runtime.site import opened
from service.web.app import web_app
from store.home import Home
from tests.support.consoles import PASSWORD, log_in
from tests.support.sites import DELTAOMICS, ENVIRONMENT, run, until

ROLES = ("viewer", "physicist", "admin")
OPEN = {("GET", "/healthz"), ("GET", "/metrics"), ("GET", "/login"), ("POST", "/login")}
VIEWERS_POSTS = {"/", "/api/queue/search", "/api/logout"}
PHYSICISTS_GETS = {
    "/upload",
    "/patients/{patient}/decide",
    "/patients/{patient}/necrosis",
    "/api/patients/{patient}/necrosis/risk",
    "/api/cohort/export",
    "/api/outcomes/due.csv",
    "/api/necrosis/table",
    "/api/bevacizumab/table",
    "/api/models/{model}/file",
}


def role_for(method, path):
    """The policy, stated apart from the routes: what changes anything needs a physicist, unless it is one's own."""
    if re.match(r"(/api)?/(users|audit)", path):
        return "admin"
    if method == "GET":
        return "physicist" if path in PHYSICISTS_GETS else "viewer"
    return "viewer" if path in VIEWERS_POSTS or path.startswith("/api/account") else "physicist"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = Home.at(tmp_path_factory.mktemp("site"))
    home.create()
    with opened(home) as database:
        with database.transaction() as tx:
            first = [accounts.first_login(tx), accounts.first_login(tx)]
            for role in ROLES:
                accounts.add(tx, f"a.{role}", role, PASSWORD)
        yield home, database, first


@pytest.fixture(scope="module")
def app(site):
    return web_app(*site[:2])


@pytest.fixture(scope="module")
def routes(app):
    found = {(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods or ()}
    assert {("POST", "/api/users"), ("GET", "/holds"), *OPEN} < found
    return sorted(found - OPEN, key=lambda route: (route[1] == "/api/logout", route))


def browser(app, address="127.0.0.1", **options):
    return TestClient(app, **{"base_url": "http://localhost", "follow_redirects": False} | options, client=(address, 1))


def logged_in(app, name, password=PASSWORD):
    client = browser(app)
    assert log_in(client, name, password).status_code == 303
    return client


def with_settings(site, monkeypatch, **http):
    for name, value in http.items():
        monkeypatch.setenv(f"DELTAOMICS_HTTP__{name.upper()}", str(value))
    return web_app(Home.at(site[0].path), site[1])


def new_user(site, name, role="viewer"):
    with site[1].transaction() as tx:
        accounts.add(tx, name, role, PASSWORD)
    return name


def call(client, method, path, **options):
    address = re.sub(r"\{\w+\}", "999999", path)
    return client.request(method, address, **({"json": {}} if method == "POST" else {}), **options)


def test_without_a_login_every_route_sends_to_the_login_or_refuses(app, routes):
    for headers in ({}, {"Authorization": "Bearer dlt_wrong"}, {"Cookie": "deltaomics_session=wrong"}):
        client = browser(app, headers=headers)
        for method, path in routes:
            answer = call(client, method, path)
            if method == "GET" and not path.startswith("/api/"):
                assert (answer.status_code, answer.headers["Location"][:6]) == (303, "/login"), path
            else:
                assert answer.status_code == 401, (method, path)
    assert browser(app).get("/api/reports/1/pdf", headers={"Accept": "text/html"}).status_code == 303
    assert [browser(app).get(path).status_code for path in ("/login", "/metrics", "/static/console.css")] == [200] * 3


@pytest.mark.parametrize("by", ["session", "token"])
@pytest.mark.parametrize("role", ROLES)
def test_each_role_reaches_its_own_routes_and_no_other(site, app, routes, role, by):
    if by == "session":
        client = logged_in(app, f"a.{role}")
    else:
        with site[1].transaction() as tx:
            client = browser(app, headers={"Authorization": f"Bearer {accounts.new_token(tx, f'a.{role}', 'x', 1)[1]}"})
    for method, path in routes:
        answer = call(client, method, path)
        if ROLES.index(role) < ROLES.index(needed := role_for(method, path)):
            assert answer.status_code == 403, (method, path)
            assert f"needs the {needed} role" in answer.text
        else:
            assert answer.status_code in (200, 400, 404, 422), (method, path, answer.text)


def test_a_post_that_did_not_come_from_the_consoles_page_is_refused(app, routes):
    client, other = logged_in(app, "a.admin"), logged_in(app, "a.admin")
    del client.headers["X-CSRF-Token"]
    for method, path in (route for route in routes if route[0] != "GET"):
        for headers in ({}, {"X-CSRF-Token": other.headers["X-CSRF-Token"]}):
            assert call(client, method, path, headers=headers).status_code == 403, path
    assert browser(app).post("/login", data={"name": "a.admin", "password": PASSWORD, "csrf": "x"}).status_code == 403


def test_openapi_describes_every_api_route_with_its_role(app, routes):
    paths = logged_in(app, "a.viewer").get("/api/openapi.json").json()["paths"]
    for method, path in routes:
        if path.startswith("/api/") and path != "/api/openapi.json":
            operation = paths[path][method.lower()]
            assert operation["description"]
            assert operation["security"] == [{"token": [role_for(method, path)]}]


def test_the_first_password_is_new_at_each_start_and_must_be_replaced(site, app):
    (_, stale), (name, password) = site[2]
    assert log_in(browser(app), name, stale).status_code == 401
    client = logged_in(app, name, password)
    assert client.get("/").headers["Location"] == "/account"
    assert client.get("/api/queue").status_code == client.post("/api/account/tokens", json={}).status_code == 403
    assert client.post("/api/account/password", json={"current": password, "new": "short"}).status_code == 400
    assert client.post("/api/account/password", json={"current": password, "new": PASSWORD}).status_code == 200
    assert client.get("/").status_code == 200
    assert log_in(browser(app), name, password).status_code == 401
    with site[1].transaction() as tx:
        assert accounts.first_login(tx) is None


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/holds?patient=3", "/holds?patient=3"), ("//other.example", "/"), ("/\\other.example", "/"), ("http://x", "/")],
)
def test_a_login_leads_on_to_the_wanted_page_but_never_off_the_console(app, wanted, reached):
    address = str(httpx.URL("/login", params={"next": wanted}))
    assert log_in(browser(app), "a.viewer", address=address).headers["Location"] == reached


def test_wrong_passwords_lock_a_name_even_when_they_come_at_once(site, app):
    name = new_user(site, "forgetful")
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: log_in(browser(app, f"127.0.0.{n + 2}"), name, "wrong").status_code, range(8))
    assert sorted(answers) == [401] * 5 + [429] * 3
    assert log_in(browser(app), name).status_code == 429
    assert log_in(browser(app), "a.viewer").status_code == 303
    fresh = run("user", "password", name, "--home", site[0].path).stdout.strip()
    assert log_in(browser(app), name, fresh).status_code == 303


def test_a_session_ends_when_idle_though_its_page_keeps_refreshing(site, app):
    client, name = logged_in(app, new_user(site, "dozing")), "dozing"

    def let_pass(minutes, column="seen_at"):
        with site[1].transaction() as tx:
            sql = f"UPDATE sessions SET {column} = {column} - make_interval(mins => %(n)s) WHERE account = %(name)s"
            tx.run(sql, n=minutes, name=name)

    for _ in range(2):
        let_pass(20)
        assert client.get("/api/account").status_code == 200
    statuses = []
    for _ in range(2):
        let_pass(20)
        statuses.append(client.get("/api/account", headers={"X-Refresh": "1"}).status_code)
    assert statuses == [200, 401]

    client = logged_in(app, name)
    let_pass(12 * 60, "started_at")
    assert client.get("/api/account").status_code == 401


def test_logging_out_revoking_and_disabling_take_effect_at_once(site, app):
    admin, user = logged_in(app, "a.admin"), logged_in(app, new_user(site, "leaving", "physicist"))
    scripts = [
        browser(
            app, headers={"Authorization": f"Bearer {user.post('/api/account/tokens', json=body).json()['secret']}"}
        )
        for body in ({"label": "one"}, {"label": "two"})
    ]
    user.post(f"/api/account/tokens/{user.get('/api/account').json()['tokens'][0]['id']}/revoke")
    assert [script.get("/api/queue").status_code for script in scripts] == [401, 200]
    admin.post("/api/users/leaving", json={"role": "viewer"})
    assert scripts[1].get("/api/cohort/export").status_code == 403
    admin.post("/api/users/leaving", json={"enabled": False})
    assert [one.get("/api/queue").status_code for one in (user, scripts[1])] == [401, 401]
    assert log_in(browser(app), "leaving").status_code == 401

    copy = browser(app, cookies=dict(admin.cookies))
    admin.post("/api/logout")
    assert copy.get("/api/queue").status_code == 401


def test_the_audit_trail_has_who_did_what_and_cannot_be_changed(site, app):
    client = logged_in(app, new_user(site, "watched"))
    for path in ("/", "/", "/users"):
        client.get(path)
    client.post("/api/account/tokens", json={"label": "x"})
    entries = logged_in(app, "a.admin").get("/api/audit", params={"who": "watched"}).json()["entries"]
    assert [(one["kind"], one["action"].rstrip(" 0123456789")) for one in reversed(entries)] == [
        ("access", "Logged in"),
        ("view", "Viewed the queue"),
        ("access", "Was refused GET /users"),
        ("change", "Made token"),
    ]
    for sql in ("UPDATE audit SET who = 'other'", "DELETE FROM audit", "TRUNCATE audit"):
        with pytest.raises(DBAPIError, match="append-only"), site[1].transaction() as tx:
            tx.run(sql)


def test_no_secret_is_stored_as_it_is(site, app):
    client = logged_in(app, "a.viewer")
    token = client.post("/api/account/tokens", json={"label": "x"}).json()["secret"]
    log_in(browser(app), PASSWORD, "typed into the wrong box")
    with site[1].transaction() as tx:
        tables = ("accounts", "sessions", "tokens", "login_attempts", "audit")
        stored = str([tx.rows(f"SELECT * FROM {table}") for table in tables])
    assert not [secret for secret in (PASSWORD, token, client.cookies["deltaomics_session"]) if secret in stored]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", f"/api/patients/{10**30}", None, 404),
        ("GET", f"/api/reports/{10**30}", None, 404),
        ("GET", "/api/audit?who=%00", None, 400),
        ("GET", "/api/queue?show=nothing", None, 422),
        ("POST", "/api/queue/search", {"text": "%_'\\", "page": 7}, 200),
        ("POST", "/api/queue/search", {"text": "\0"}, 400),
        ("POST", "/api/queue/search", {"text": "x" * 2**23}, 413),
        ("POST", "/api/trainings", {"settings": {"repeats": 0}}, 400),
        ("POST", "/api/trainings", {"task": "pulsar"}, 400),
        ("POST", "/api/trainings", {"task": "necrosis"}, 400),
        ("POST", "/api/trainings", {"task": "bevacizumab"}, 400),
        ("POST", "/api/users", {"name": "../x", "role": "admin"}, 400),
        ("POST", "/api/destinations/echo", {"destination": "unlisted"}, 404),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_clear_line(site, app, method, path, body, status):
    with site[1].transaction() as tx:
        client = browser(app, headers={"Authorization": f"Bearer {accounts.new_token(tx, 'a.admin', 'x', 1)[1]}"})
    answer = client.request(method, path, json=body)
    assert answer.status_code == status, answer.text
    assert status == 200 or "\n" not in answer.json()["detail"]


def test_only_its_own_host_names_are_answered(site, app, monkeypatch):
    assert browser(app, base_url="http://other.example").get("/login").status_code == 421
    named = with_settings(site, monkeypatch, hosts='["console.example"]')
    assert browser(named, base_url="http://console.example").get("/login").status_code == 200


def test_behind_a_proxy_plain_requests_are_refused_and_cookies_are_secure(site, monkeypatch):
    proxied = with_settings(site, monkeypatch, proxies='["127.0.0.1"]')
    assert browser(proxied).get("/login").status_code == 403
    cookie = log_in(browser(proxied, base_url="https://localhost"), "a.viewer").headers["Set-Cookie"].lower()
    assert all(flag in cookie for flag in ("secure", "httponly", "samesite=lax"))


def test_it_refuses_to_serve_the_network_in_the_clear(site):
    exposed = ENVIRONMENT | {"DELTAOMICS_HTTP__ADDRESS": "0.0.0.0"}
    refused = run("web", "--home", site[0].path, "--http-port", free_port(), env=exposed, status=1, timeout=120)
    assert "in the clear" in refused.stderr


def test_it_serves_tls_with_a_certificate(site, tmp_path):
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, *subject]
    subprocess.run(command, check=True, capture_output=True)
    settings = {"DELTAOMICS_HTTP__CERTIFICATE": str(certificate), "DELTAOMICS_HTTP__KEY": str(key)}
    web = subprocess.Popen(
        [DELTAOMICS, "web", "--home", site[0].path, "--http-port", str(port)], env=ENVIRONMENT | settings
    )
    try:
        until(lambda: is_listening(port))
        trusting = ssl.create_default_context(cafile=certificate)
        with httpx.Client(base_url=f"https://localhost:{port}", verify=trusting, trust_env=False, timeout=60) as client:
            assert log_in(client, "a.viewer").status_code == 303
            assert "Strict-Transport-Security" in client.get("/").headers
    finally:
        web.terminate()
    assert web.wait(60) == 0
