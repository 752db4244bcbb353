"""The Shiny app, with routes of its own for uploads and downloads."""

import mimetypes
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shiny import App, Inputs, Outputs, Session, reactive, ui
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from casesplit.core.errors import InputError
from casesplit.web import view
from casesplit.web.mistakes import sentence
from casesplit.web.pages import JOBS, PAGES
from casesplit.web.tables import Document
from casesplit.web.uploads import Uploads, too_large
from casesplit.web.visit import Visit
from casesplit.web.warming import Warming

_SLOTS = {
    f"{job.name}.{key}" for job in JOBS.values() for key, each in job.fields.items() if isinstance(each, Document)
}


def create_app(root: Path, most_megabytes: int, warming: Warming) -> App:
    """Visitors' folders go in `root`. A visit is found by its session's id, which only its own tab knows."""
    visits: dict[str, Visit] = {}

    def server(input: Inputs, output: Outputs, session: Session) -> None:
        async def send(news: dict[str, Any]) -> None:
            await session.send_custom_message("news", news)

        visit = visits[session.id] = Visit(f"visits/{session.id}", Uploads(root, most_megabytes), send, warming)
        session.on_ended(lambda: visits.pop(session.id).close())
        reactive.effect(lambda: visit.submit(input.form()))
        reactive.effect(lambda: visit.draw(input.chart()))
        reactive.effect(lambda: visit.cancel(input.cancel()))

    def visit_of(request: Request) -> Visit:
        if request.path_params["visit"] not in visits:
            raise HTTPException(404, "This visit has ended; reload the page.")
        return visits[request.path_params["visit"]]

    async def upload(request: Request) -> Response:
        uploads, slot = visit_of(request).uploads, request.path_params["slot"]
        if slot not in _SLOTS:
            raise HTTPException(404)
        if request.method == "DELETE":
            uploads.remove(slot)
            return JSONResponse({})
        try:
            if int(request.headers.get("content-length", 0)) > most_megabytes * 1_000_000:
                raise too_large(most_megabytes)
            token, file = await uploads.receive(slot, request.query_params.get("name", ""), request.stream())
        except InputError as error:
            return PlainTextResponse(sentence(str(error)), 413)
        except ClientDisconnect:
            return Response(status_code=400)
        except OSError as error:
            return PlainTextResponse(f"The file could not be stored: {error.strerror}.", 507)
        return JSONResponse({"token": token, "name": file.name})

    async def download(request: Request) -> Response:
        wanted = (request.path_params[key] for key in ("job", "serial", "kind", "name"))
        try:
            name, content = await visit_of(request).download(*wanted)
        except InputError as error:
            return PlainTextResponse(sentence(str(error)), 409)
        headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}"}
        return Response(
            content, headers=headers, media_type=mimetypes.guess_type(name)[0] or "application/octet-stream"
        )

    page = ui.page_html(view.index(PAGES, most_megabytes))
    app = App(page, server, static_assets={"/static": Path(__file__).parent / "static"}, test_mode=False)
    # Shiny's one inline script turns on its busy signs. The page has its own, and its policy allows no inline script.
    assert not callable(app.ui)
    app.ui["html"] = re.sub(r"<script>.*?</script>", "", app.ui["html"])
    app.starlette_app.router.routes[:0] = [
        Route("/visits/{visit}/uploads/{slot}", upload, methods=["PUT", "DELETE"]),
        Route("/visits/{visit}/downloads/{job}/{serial:int}/{kind}/{name}", download),
        # Shiny's own uploads have no size limit, and tell the app a path that the browser could replace.
        Route("/session/{rest:path}", PlainTextResponse("Not Found", 404)),
    ]
    app.on_shutdown(lambda: shutil.rmtree(root, ignore_errors=True))
    return app
