"""casesplit serve"""

from typing import Any

from casesplit.cli.options import options_of
from casesplit.web import server


@options_of(server.serve, without=["browser"])
def serve(*, no_browser: bool = False, **options: Any) -> None:
    """
    Parameters
    ----------
    no_browser
        Print the address without opening a browser.
    """
    server.serve(browser=not no_browser, **options)
