"""One self-contained HTML page about a model, drawn from the other packages' results."""

from .page import Facts, Verdict, report_html

__all__ = ["Facts", "Verdict", "report_html"]
