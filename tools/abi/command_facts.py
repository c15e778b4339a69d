"""The subcommands and flags of the `mxbridge` command, read from its parser."""

import argparse
from collections.abc import Iterator

from mxbridge import commands


def of_parser(name: str, parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    # A script does not know what a positional argument is called, only where it stands.
    positional = [action for action in parser._actions if not action.option_strings]
    required = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, subparser in action.choices.items():
                yield from of_parser(f"{name} {word}", subparser)
            continue
        spellings = action.option_strings or [f"<{positional.index(action) + 1}>"]
        count = 1 if action.nargs is None else action.nargs
        default = "" if action.default in (None, argparse.SUPPRESS) else f", default {action.default!r}"
        # Some versions of argparse call a positional argument required even if it may have no values.
        if action.required and count != "*":
            required.append(spellings[0])
        for spelling in spellings:
            yield f"{name} {spelling}", "flag" if count == 0 else f"takes {count}{default}"
            for choice in action.choices or ():
                yield f"{name} {spelling} {choice}", "choice"
    yield name, f"requires {' '.join(sorted(required)) or 'nothing'}"


def of_command_line() -> dict[str, str]:
    return dict(of_parser("command mxbridge", commands._parser()))
