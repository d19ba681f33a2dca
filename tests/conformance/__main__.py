"""Compare sapwood's models with those of the installed reference programs, as Markdown."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

from tests.conformance import c50, j48, m5, rpart
from tests.conformance.datasets import add_data_option
from tests.conformance.references import ProgramNotFoundError, add_program_options

REFERENCES = {"c50": c50, "j48": j48, "m5": m5, "rpart": rpart}


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if a check is missed."""
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("references", nargs="*", choices=REFERENCES, help="default: all")
    parser.add_argument("--table", nargs="+", default=[], metavar="NAME", help="only these tables")
    add_data_option(parser)
    add_program_options(parser)
    options = parser.parse_args(arguments)
    if unknown := ", ".join(sorted(set(options.table) - set(options.catalog.names))):
        parser.error(f"unknown --table {unknown}; choose from {', '.join(options.catalog.names)}")

    catalog = replace(options.catalog, selected_names=tuple(options.table))
    has_missed_check = False
    for name in options.references or REFERENCES:
        try:
            report = REFERENCES[name].compare_models(catalog)
        except ProgramNotFoundError as error:
            print(f"- {name} skipped: {error}", end="\n\n")
        else:
            print(report.to_markdown(), end="\n\n", flush=True)
            has_missed_check |= not all(check.is_met for check in report.checks)
    return int(has_missed_check)


if __name__ == "__main__":
    sys.exit(main())
