"""Time sapwood and each installed baseline, and print Markdown tables of ratios."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.report import describe_machine, format_group
from bench.runner import TimingConfig, run_cases
from bench.suites import OPT_IN_SUITES, SUITES
from tests.conformance.datasets import add_data_option
from tests.conformance.references import add_program_options


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if an implementation failed. A missed target is only reported."""
    parser = _make_parser()
    options = parser.parse_args(arguments)
    selection = [
        (suite, group, cases)
        for suite in options.suites or [name for name in SUITES if name not in OPT_IN_SUITES]
        for group in SUITES[suite](options.catalog)
        if (cases := group.select_cases(options.case, options.quick))
    ]
    if not selection:
        parser.error("no case matches --case and --quick; --list prints the names")
    if options.list:
        print("\n".join(f"{suite}: {case.name}" for suite, _, cases in selection for case in cases))
        return 0

    overrides = {name: value for name, value in vars(options).items() if value is not None}
    timing = TimingConfig(0.2, 20) if options.quick else TimingConfig()
    timing = TimingConfig(*(overrides.get(*item) for item in timing._asdict().items()))
    output = {"machine": describe_machine(), "suites": {}}
    print(output["machine"], end="\n\n")
    print("A ratio is the baseline's value over sapwood's; 2t is two threads.\n", flush=True)
    has_failure = False
    for suite, group, cases in selection:
        cases = [replace(case, threads=tuple(options.threads or case.threads)) for case in cases]
        results = list(run_cases(cases, options.baseline, timing))
        print(format_group(group, results), end="\n\n", flush=True)
        has_failure |= any(result.measurement.failed for result in results)
        output["suites"].setdefault(suite, []).extend(result.to_json() for result in results)
        if options.json:
            options.json.write_text(json.dumps(output, indent=1), encoding="utf-8")
    return int(has_failure)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", choices=SUITES, help=f"default: all but {', '.join(OPT_IN_SUITES)}")
    add("--quick", action="store_true", help="run a few cases, in about a minute")
    add("--list", action="store_true", help="print the selected cases and run nothing")
    patterns = {"nargs": "+", "default": [""], "metavar": "PATTERN"}
    add("--case", help="run cases whose names contain PATTERN; * matches any text", **patterns)
    add("--baseline", help="run baselines whose names contain PATTERN", **patterns)
    add("--sapwood-only", dest="baseline", action="store_const", const=[], help="run no baseline")
    add("--threads", nargs="+", type=int, metavar="N", help="override the cases' thread counts")
    seconds = {"type": float, "metavar": "SECONDS"}
    add("--min-duration", help="repeat each call for this long (default: 1)", **seconds)
    add("--timeout", help="kill a baseline's call after this long (default: 120)", **seconds)
    add("--json", type=Path, metavar="FILE", help="also write the results to FILE")
    add_data_option(parser)
    add_program_options(parser)
    return parser


if __name__ == "__main__":
    sys.exit(main())
