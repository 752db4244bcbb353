"""The confidence methods by name."""

from casesplit.inference.confidence.exact import Exact
from casesplit.inference.confidence.log_normal import Katz, Wald
from casesplit.inference.confidence.method import Method
from casesplit.inference.confidence.mid_p import MidP
from casesplit.inference.confidence.odds_mid_p import OddsMidP
from casesplit.inference.confidence.score import Score

METHODS: dict[str, Method] = {method.name: method for method in (Exact(), MidP(), Score(), Wald(), Katz(), OddsMidP())}
