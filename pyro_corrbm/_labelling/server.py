"""The page over HTTP, for a browser on this machine."""

import errno
import os
import secrets
import socket
from collections.abc import Awaitable, Callable

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from .page import STATIC, Page

_LOOPBACK, _LAST_PORT = "127.0.0.1", 65535
_FILES = {
    "index.html": "text/html",
    "page.js": "text/javascript",
    "browser.js": "text/javascript",
    "page.css": "text/css",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # with no-referrer, some browsers send the origin "null"
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Endpoint = Callable[[Request], Awaitable[Response]]


def application(page: Page, token: str) -> Starlette:
    def guarded(endpoint: Endpoint) -> Endpoint:
        async def checking(request: Request) -> Response:
            # Any port will do, since a tunnel may end on another.
            host = request.headers.get("host", "")
            is_local = host.partition(":")[0] in (_LOOPBACK, "localhost")
            if not is_local or request.headers.get("origin", f"http://{host}") != f"http://{host}":
                return PlainTextResponse("This page is only for a browser on its own machine.", 403, _HEADERS)
            if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
                return PlainTextResponse(
                    "Open the whole address that corrbm label last printed.", 403, _HEADERS
                )
            response = await endpoint(request)
            response.headers.update(_HEADERS)
            return response

        return checking

    async def static(request: Request) -> Response:
        if (name := request.path_params["name"] or "index.html") not in _FILES:
            return PlainTextResponse("There is no such page.", 404)
        return Response((STATIC / name).read_text("utf-8").replace("{token}", token), media_type=_FILES[name])

    async def answer(request: Request) -> Response:
        try:
            message = await request.json()
        except ValueError:
            return PlainTextResponse("The request is not JSON.", 400)
        return JSONResponse(await run_in_threadpool(page.answer, message))

    return Starlette(
        routes=[Route("/", guarded(answer), methods=["POST"]), Route("/{name:path}", guarded(static))]
    )


def serve(page: Page, port: int, announce: Callable[[str], object]) -> None:
    token = secrets.token_urlsafe(24)
    with listening(port) as listener:
        page.learner.ask()
        announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(application(page, token), log_level="error", lifespan="off", ws="none")
        uvicorn.Server(config).run([listener])


def listening(first: int) -> socket.socket:
    """On that port, or the next that is free."""
    for port in range(first, _LAST_PORT + 1):
        listener = socket.socket(proto=socket.IPPROTO_TCP)  # or asyncio would let small answers wait 40 ms
        # On Windows, this option would share a port that is in use.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        try:
            listener.bind((_LOOPBACK, port))
            listener.listen()
            return listener
        except OSError as error:
            listener.close()
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(f"No port from {first} on is free.")
