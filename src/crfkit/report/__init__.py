"""One HTML page that shows how well a model does, and why."""

from crfkit.report.page import Report, make_report

__all__ = ["Report", "make_report"]
