"""The routes: the page, a websocket for each tab, and its uploads and downloads."""

import mimetypes
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket, WebSocketDisconnect

from casesplit.core.errors import InputError
from casesplit.web import view
from casesplit.web.mistakes import sentence
from casesplit.web.run import News
from casesplit.web.uploads import Uploads, too_large
from casesplit.web.visit import Visit

_KEY_BYTES = 32


def create_app(root: Path, most_megabytes: int) -> Starlette:
    """Visitors' folders go in `root`. A visit is found by its key, which only its own tab knows."""
    visits: dict[str, Visit] = {}

    async def link(socket: WebSocket) -> None:
        async def send(news: News) -> None:
            with suppress(WebSocketDisconnect, RuntimeError):  # the tab has just closed
                await socket.send_json(news)

        await socket.accept()
        key = secrets.token_hex(_KEY_BYTES)
        visit = visits[key] = Visit(f"visits/{key}", Uploads(root, most_megabytes), send)
        try:
            await send({"address": visit.address})
            async for request in socket.iter_json():
                await visit.hear(request)
        finally:
            visits.pop(key).close()

    def visit_of(request: Request) -> Visit:
        if request.path_params["visit"] not in visits:
            raise HTTPException(404, "This visit has ended; reload the page.")
        return visits[request.path_params["visit"]]

    async def upload(request: Request) -> Response:
        visit = visit_of(request)
        uploads, slot = visit.uploads, visit.slot(request.path_params["job"], request.path_params["key"])
        if slot is None:
            raise HTTPException(404)
        try:
            if int(request.headers.get("content-length", 0)) > most_megabytes * 1_000_000:
                raise too_large(most_megabytes)
            token, file = await uploads.receive(slot, request.query_params.get("name", ""), request.stream())
        except InputError as error:
            return PlainTextResponse(sentence(error), 413)
        except ClientDisconnect:
            return Response(status_code=400)
        except OSError as error:
            return PlainTextResponse(f"The file could not be stored: {error.strerror}.", 507)
        return JSONResponse({"token": token, "name": file.name})

    async def download(request: Request) -> Response:
        wanted = (request.path_params[key] for key in ("job", "serial", "kind", "name"))
        try:
            return _attachment(*await visit_of(request).download(*wanted))
        except InputError as error:
            return PlainTextResponse(sentence(error), 409)

    async def plan(request: Request) -> Response:
        shown = visit_of(request).history.now.plan
        return _attachment(shown.file, shown.text.encode(errors="replace"))

    return Starlette(
        routes=[
            Route("/", lambda _: HTMLResponse(view.index(most_megabytes))),
            WebSocketRoute("/websocket", link),
            Route("/visits/{visit}/uploads/{job}/{key}", upload, methods=["PUT"]),
            Route("/visits/{visit}/downloads/{job}/{serial:int}/{kind}/{name}", download),
            Route("/visits/{visit}/plan", plan),
            Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
        ]
    )


def _attachment(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
    return Response(content, headers=headers, media_type=mimetypes.guess_type(name)[0] or "application/octet-stream")
