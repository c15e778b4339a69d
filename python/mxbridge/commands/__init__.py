"""The command line. Each module here is the subcommand of its name.

Its docstring is the help. It has `add_arguments(parser)`, and `run(arguments)`, which may return a status.
"""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

import mxbridge
from mxbridge._terminal import message_of


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mxbridge", description=mxbridge.__doc__)
    parser.add_argument("--version", action="version", version=f"mxbridge {mxbridge.__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="command")
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        about = module.__doc__ or ""
        subparser = subcommands.add_parser(found.name, help=about.partition("\n")[0], description=about)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Python has None for a stream that the shell closed.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Without this, the flush at exit would print an error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (mxbridge.MXNetError, OSError) as error:
        print("mxbridge:", message_of(error), file=sys.stderr)
        return 1
    except MemoryError:
        print("mxbridge: out of memory", file=sys.stderr)
        return 1
    return status
