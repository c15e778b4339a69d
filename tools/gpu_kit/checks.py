"""Runs Python checks the way that c_tests/check.h runs C tests, so that the kit can drive both alike."""

from collections.abc import Callable, Mapping


def main(checks: Mapping[str, Callable[[], object]], arguments: list[str]) -> None:
    """Prints the names for `--list`. Otherwise runs the named checks, each after its name, until one fails."""
    for name in checks if arguments == ["--list"] else arguments:
        print(name, flush=True)
        if arguments != ["--list"]:
            checks[name]()
