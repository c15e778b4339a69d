"""Times mxbridge beside its peers. Each file in sections/ has a `rows()` and gets a process of its own."""

import argparse
import dataclasses
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import report
from harness import OUTPUT, ROOT, Row

SECTIONS = sorted(path.stem for path in Path(__file__).parent.glob("sections/[!_]*.py"))


def save(section: str) -> None:
    module = importlib.import_module(f"sections.{section}")
    result = {"title": module.__doc__, "rows": [dataclasses.asdict(row) for row in module.rows()]}
    (OUTPUT / f"{section}.json").write_text(json.dumps(result))


def measure(section: str) -> report.Section:
    subprocess.run([sys.executable, __file__, "--child", section], check=True)
    result = json.loads((OUTPUT / f"{section}.json").read_text())
    measured = report.Section(result["title"], [Row(**row) for row in result["rows"]])
    print(report.table(measured), flush=True)
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--docs", action="store_true", help="write the figures and the chart to docs/")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; there are {', '.join(SECTIONS)}")
    if options.docs and options.sections:
        parser.error("--docs takes all its figures from one run, so it cannot be limited to some sections")
    # Importing onnxruntime would otherwise start its reports to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    OUTPUT.mkdir(parents=True, exist_ok=True)
    if options.child:
        return save(options.child)
    print(report.machine(), end="\n\n", flush=True)
    sections = [measure(section) for section in options.sections or SECTIONS]
    chart = (ROOT / "docs" if options.docs else OUTPUT) / "benchmarks.svg"
    chart.write_text(report.chart(sections))
    print(f"The chart is in {chart.relative_to(ROOT)}.")
    if options.docs:
        (ROOT / "docs/benchmarks.md").write_text(report.page(sections))


if __name__ == "__main__":
    main()
