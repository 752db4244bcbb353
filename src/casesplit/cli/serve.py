"""casesplit serve"""

from casesplit.web import server


def serve(
    *, port: int = server.DEFAULT_PORT, no_browser: bool = False, max_upload_mb: int = server.DEFAULT_UPLOAD_MB
) -> None:
    """
    Parameters
    ----------
    port
        The port to listen on, at 127.0.0.1; 0 takes any free one.
    no_browser
        Print the address without opening a browser.
    max_upload_mb
        The largest file that can be uploaded, in megabytes.
    """
    server.serve(port=port, browser=not no_browser, max_upload_mb=max_upload_mb)
