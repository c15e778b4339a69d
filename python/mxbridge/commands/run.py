"""Run a program that was written for MXNet, unchanged.

Its `import mxnet` gives MXNet's own Python package, on mxbridge's library and under any NumPy. Install that package
with `pip install --no-deps mxnet==1.9.1`.
"""

import argparse
import os
import sys

from mxbridge import _frontend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--old-numpy] [-u] [-W filter] (script.py | -m module | -c code) [arguments]"
    parser.add_argument(
        "--old-numpy",
        action="store_true",
        help="once the program imports mxnet, put names such as np.float and np.int back into NumPy itself",
    )
    parser.add_argument("-u", action="store_true", help="leave the output unbuffered, as `python -u` does")
    parser.add_argument(
        "-W", action="append", default=[], metavar="filter", help="filter warnings, as `python -W` does"
    )
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run this code, as `python -c` does")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script, and then its own arguments")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> int:
    # argparse ends the arguments of a module or of code at a `--`.
    option = ["-m", *arguments.module] if arguments.module else ["-c", *arguments.code] if arguments.code else []
    program = [*option, *arguments.script]
    if not program:
        arguments.refuse("name a script, a module with -m, or code with -c")
    try:
        _frontend.enable_mxnet(old_numpy=arguments.old_numpy)
    except ImportError as error:
        print("mxbridge:", error, file=sys.stderr)
        return 1
    options = [*["-u"] * arguments.u, *(f"-W{text}" for text in arguments.W)]
    # In a new interpreter the program has its own `__main__`, arguments, tracebacks and exit status.
    os.execv(sys.executable, [sys.executable, *options, *program])
