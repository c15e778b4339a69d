"""Holds the C ABI, the Python package and the command line to a committed snapshot.

The snapshot has one fact a line, as `subject: description`. `check` fails on any difference. `accept` writes
what is new, and refuses if that would break a user.
"""

import argparse
import os
import sys
from pathlib import Path

import c_facts
import command_facts
import python_facts

ROOT = Path(__file__).resolve().parents[2]
OPENING = "# What users may depend on. `make abi-accept` writes this file, and docs/c-api.md has the rules.\n"

Facts = dict[str, str]


def read(snapshot: Path) -> Facts:
    lines = snapshot.read_text().splitlines() if snapshot.exists() else []
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def write(snapshot: Path, facts: Facts) -> None:
    snapshot.write_text(OPENING + "".join(f"{subject}: {facts[subject]}\n" for subject in sorted(facts)))


def differences(old: Facts, new: Facts) -> tuple[list[str], list[str]]:
    """Those that break a user, and those that only add."""
    breaks, additions = [], []
    for subject in sorted(old.keys() | new.keys()):
        before, now = old.get(subject), new.get(subject)
        if now is None:
            breaks.append(f"removed   {subject}: {before}")
        elif before is None:
            additions.append(f"added     {subject}: {now}")
        elif before != now and subject.startswith("python ") and python_facts.extends(now, before):
            additions.append(f"extended  {subject}\n     was  {before}\n     now  {now}")
        elif before != now:
            breaks.append(f"changed   {subject}\n     was  {before}\n     now  {now}")
    return breaks, additions


def parse_arguments() -> argparse.Namespace:
    library = os.environ.get("MXBRIDGE_LIBRARY", ROOT / "target/release/libmxbridge.so")
    parser = argparse.ArgumentParser(prog="tools/abi", description=__doc__)
    parser.add_argument("action", choices=["check", "accept"])
    parser.add_argument("--allow-breaks", action="store_true", help="accept removals and changes too")
    parser.add_argument("--snapshot", type=Path, default=Path(__file__).with_name("snapshot.txt"))
    parser.add_argument("--include", type=Path, default=ROOT / "include", help="the headers' directory")
    parser.add_argument("--library", type=Path, default=library, help="the library whose symbols are read")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    facts = c_facts.of_headers(arguments.include) | c_facts.of_library(arguments.library)
    facts |= python_facts.of_package() | command_facts.of_command_line()
    breaks, additions = differences(read(arguments.snapshot), facts)
    print(*breaks, *additions, sep="\n", end="\n\n" if breaks or additions else "")

    is_accepting = arguments.action == "accept"
    if breaks and not (is_accepting and arguments.allow_breaks):
        print("A removal or a change breaks existing users. Unless they gain by it, give the new form a new name.")
        print("If it is unreleased, or CHANGELOG.md has its upgrade step, run `make abi-accept ARGS=--allow-breaks`.")
        return 1
    if is_accepting:
        write(arguments.snapshot, facts)
    elif additions:
        print("These additions are not in the snapshot. To release them, run `make generate`.")
        return 1
    print(f"{arguments.snapshot.name} is current, with {len(facts)} facts.")
    return 0


sys.exit(main())
