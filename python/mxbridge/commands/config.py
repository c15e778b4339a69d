"""Print the paths and flags that a C or C++ build needs.

With no option it lists them all. Otherwise it prints those asked for, in that order, on one line.
"""

import argparse
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mxbridge import _frontend, _library, _onnx_runtime

PACKAGE = Path(_library.PREFIX).resolve()
MXNET_VERSIONS = ("1", "2")


def _libdir() -> Path:
    """The directory of the library in use, so that a program built with these flags shares it."""
    return Path(_library.PATH).parent


def _installed(relative: str) -> Path:
    """A part of the wheel, or of the checkout that the package runs from."""
    for root in (PACKAGE, PACKAGE.parent.parent):
        if (root / relative).exists() and (root / "include/mxbridge").exists():
            return root / relative
    raise FileNotFoundError(f"{PACKAGE} has no {relative}; a package that pip installed has it")


def _libmxnet_answer(version: str) -> Callable[[], object]:
    if version not in MXNET_VERSIONS:
        raise argparse.ArgumentTypeError(f"MXNet's major version is 1 or 2, not {version!r}")
    return partial(_frontend.stand_in, version)


def _onnxruntime() -> Path:
    if library := _onnx_runtime.find():
        return library
    raise FileNotFoundError("this Python has no ONNX Runtime 1.20 or later; run `pip install --upgrade onnxruntime`")


# Each option's help, and its answer.
OPTIONS: dict[str, tuple[str, Callable[[], object]]] = {
    "library": ("the shared library", lambda: _library.PATH),
    "libdir": ("its directory", _libdir),
    "includedir": ("the headers' directory", lambda: _installed("include")),
    "cmakedir": ("the value for CMake's mxbridge_DIR", lambda: _installed("lib/cmake/mxbridge")),
    "pkgconfigdir": ("the value for PKG_CONFIG_PATH", lambda: _installed("lib/pkgconfig")),
    "cflags": ("the compiler's flags", lambda: shlex.quote(f"-I{_installed('include')}")),
    "libs": (
        "the linker's flags, with a run path",
        lambda: shlex.join([f"-L{_libdir()}", f"-Wl,-rpath,{_libdir()}", "-lmxbridge"]),
    ),
    "onnxruntime": ("the value for MXBRIDGE_ONNXRUNTIME_LIBRARY", _onnxruntime),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (about, answer) in OPTIONS.items():
        parser.add_argument(f"--{name}", dest="answers", action="append_const", const=answer, help=about)
    parser.add_argument(
        "--libmxnet",
        dest="answers",
        action="append",
        type=_libmxnet_answer,
        metavar="{1,2}",
        help="the value for MXNET_LIBRARY_PATH, by MXNet's major version",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.answers:
        print(*[answer() for answer in arguments.answers])
        return
    answers = {name: answer for name, (_, answer) in OPTIONS.items()}
    answers |= {f"libmxnet {version}": _libmxnet_answer(version) for version in MXNET_VERSIONS}
    for name, answer in answers.items():
        try:
            print(f"{name:<13}{answer()}")
        except FileNotFoundError:
            print(f"{name:<13}(not installed)")
