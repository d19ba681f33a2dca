"""The result of a comparison, and its Markdown form."""

from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate


class Check(NamedTuple):
    """A target and its result, such as "identical trees", "≥ 90%", "94%"."""

    name: str
    target: str
    result: str
    is_met: bool


class Report(NamedTuple):
    """A table, whose column headings are the keys of `rows`, and the checks on it."""

    title: str
    rows: Sequence[dict[str, object]]
    checks: Sequence[Check] = ()

    def to_markdown(self) -> str:
        header = list(dict.fromkeys(heading for row in self.rows for heading in row))
        body = [[row.get(heading, "") for heading in header] for row in self.rows]
        checks = [[*check[:3], format_status(check.is_met)] for check in self.checks]
        tables = format_table(header, body), format_table(["Check", "Target", "Result", ""], checks)
        return "\n\n".join(filter(None, [f"## {self.title}", *tables]))


def format_table(header: Sequence[str], body: Sequence[Sequence[object]]) -> str:
    """Return a Markdown table, or "" if `body` is empty."""
    return tabulate(body, header, tablefmt="github", disable_numparse=True) if body else ""


def format_status(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def format_fraction(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.0%})"
