"""Parses our C headers. No system header is read, so `CC` may name a compiler for another machine."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator, c_parser  # type: ignore[import-untyped]

from generate.output import ROOT

STANDARD_TYPES = ["bool", "size_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]


def compile_c(source: str, *options: object) -> str:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [*compiler, "-std=c11", "-ffreestanding", *map(str, options), "-xc", "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def includes(include: Path) -> str:
    """C source that includes every header under the directory."""
    return "".join(f"#include <{path.relative_to(include)}>\n" for path in sorted(include.rglob("*.h")))


def declarations(include: Path = ROOT / "include") -> list[Any]:
    """pycparser's node for each typedef, struct, enum and function, in the headers' order."""
    text = compile_c(includes(include), "-E", "-P", "-DMXBRIDGE_NO_INCLUDES", "-I", include)
    prelude = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    return list(c_parser.CParser().parse(prelude + text).ext[len(STANDARD_TYPES) :])


def functions() -> list[Any]:
    """The `Decl` node of each function."""
    return [node for node in declarations() if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl)]


def parameters(function_type: Any) -> list[Any]:
    """The parameters of a `FuncDecl` node. `(void)` has none."""
    return [node for node in function_type.args.params if node.name]


def as_c(node: Any) -> str:
    return str(c_generator.CGenerator().visit(node))
