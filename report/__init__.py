"""One self-contained HTML page about a model, drawn from the other packages' results."""

from .page import CheckOutcome, Facts, report_html

__all__ = ["CheckOutcome", "Facts", "report_html"]
