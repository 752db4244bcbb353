"""Starting and stopping the web app."""

import errno
import os
import signal
import socket
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from casesplit.core import checks
from casesplit.core.errors import InputError
from casesplit.web.threads import in_thread
from casesplit.web.warming import Warming

if TYPE_CHECKING:
    import uvicorn

DEFAULT_PORT = 8000
DEFAULT_UPLOAD_MB = 500
_LOOPBACK = "127.0.0.1"


def serve(*, port: int = DEFAULT_PORT, browser: bool = True, max_upload_mb: int = DEFAULT_UPLOAD_MB) -> None:
    """Run the web app on this computer only, until it is interrupted. Port 0 takes any free port."""
    most_megabytes = checks.count("max_upload_mb", max_upload_mb, least=1, most=2_000)
    with (
        _listen(checks.count("port", port, most=65_535)) as listener,
        tempfile.TemporaryDirectory(prefix="casesplit-", ignore_cleanup_errors=True) as root,
    ):
        # Shiny would pass inputs and errors to any telemetry that the environment has set up.
        os.environ["SHINY_OTEL_COLLECT"] = "none"
        warming = Warming()
        import uvicorn

        from casesplit.web.app import create_app
        from casesplit.web.guard import Guard

        port = listener.getsockname()[1]
        app = Guard(create_app(Path(root), most_megabytes, warming), port)
        # No access log: addresses hold the visits' keys and the names of files.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=2
        )
        config.load()
        warming.start()
        server = uvicorn.Server(config)
        address = f"http://{_LOOPBACK}:{port}/"
        print(f"casesplit is at {address} on this computer only. Press Ctrl+C to stop it.", flush=True)
        if browser:
            in_thread(lambda: webbrowser.open(address))
        _run_until_stopped(server, listener)


def _run_until_stopped(server: "uvicorn.Server", listener: socket.socket) -> None:
    """Ctrl+C, a kill and a closed terminal all stop it in good order, so that uploads are deleted."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    stops = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {stop: signal.signal(stop, server.handle_exit) for stop in stops}
    try:
        # In a notebook, this thread already runs an event loop.
        running = in_thread(lambda: server.run([listener]))
        while not running.done():
            with suppress(TimeoutError):
                running.result(timeout=0.5)  # Windows delivers no signal during an endless wait
        running.result()
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {os.strerror(error.errno or 0)}"
        raise InputError(
            f"port {port} {cause}; choose another with --port, or take any free one with --port 0"
        ) from None
