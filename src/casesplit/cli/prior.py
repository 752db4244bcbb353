"""casesplit prior"""

from typing import Annotated, Any

from cyclopts import Parameter

import casesplit as cs
from casesplit.cli.options import options_of
from casesplit.cli.output import TERMINAL, Output
from casesplit.core.options import declared

_SPEC = declared(cs.prior)["spec"]


@options_of(cs.prior)
def prior(
    spec: Annotated[str, Parameter(help=_SPEC.help)] = _SPEC.default, /, *, output: Output = TERMINAL, **options: Any
) -> None:
    output.deliver(cs.prior(spec, **options))
