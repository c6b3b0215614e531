"""The API's description."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response

from service.web.access import Viewer
from service.web.bodies import Json
from service.web.pages import page

router = APIRouter(include_in_schema=False)


@router.get("/api/openapi.json")
def openapi(caller: Viewer, request: Request) -> Json:
    return dict(request.app.openapi())


@router.get("/reference", include_in_schema=False)
def reference_page(caller: Viewer, request: Request) -> Response:
    groups = defaultdict(list)
    for path, methods in openapi(caller, request)["paths"].items():
        for method, operation in methods.items():
            [role] = operation["security"][0]["token"]
            groups[operation["tags"][0]].append((method.upper(), path, role, operation.get("description", "")))
    return page("reference.html", caller, groups=groups)
