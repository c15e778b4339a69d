"""The C ABI: types as the headers write them, numbers as the compiler computes them, and exported symbols.

No system header is read and nothing compiled is run, so `CC` may name a compiler for another machine.
"""

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from generate import c_header
from generate.c_header import compile_c
from pycparser import c_ast  # type: ignore[import-untyped]

# Versions rise with releases, and what MXBRIDGE_ENUM declares is recorded instead.
UNFROZEN_VALUES = re.compile(r"DLPACK_MINOR_VERSION|MXBRIDGE_VERSION_\w+|MXBRIDGE_ENUM")
MARKER = 0x5354434146494241


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def walk(node: Any) -> Iterator[Any]:
    yield node
    for child in node:
        yield from walk(child)


def spelled(type_node: Any) -> str:
    """A type without the names of what it declares, which no caller can depend on."""
    for node in walk(type_node):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
    text = c_header.as_c(c_ast.Typename(None, [], None, type_node))
    # The members of a struct or an enum are facts of their own.
    return " ".join(re.sub(r"(?s){.*}", "", text).split())


def declarations(include: Path) -> Iterator[tuple[str, str]]:
    """Each fact. A number stands in it as a C expression in braces."""
    for declared in c_header.declarations(include):
        for node in walk(declared):
            if isinstance(node, c_ast.Enum) and node.values:
                yield f"c enum {node.name}", f"{{sizeof(enum {node.name})}} bytes"
                for value in node.values:
                    yield f"c enum {node.name}.{value.name}", f"{{{value.name}}}"
            elif isinstance(node, c_ast.Struct | c_ast.Union) and node.decls:
                name = f"{type(node).__name__.lower()} {node.name}"
                # A new field changes this fact too, even one that fits in padding.
                size = f"{{sizeof({name})}} bytes, aligned to {{_Alignof({name})}}"
                yield f"c {name}", f"{len(node.decls)} fields, {size}"
                for field in node.decls:
                    offset = f"{{offsetof({name}, {field.name})}}"
                    yield f"c {name}.{field.name}", f"{spelled(field.type)} at {offset}"
        if isinstance(declared, c_ast.Typedef):
            yield f"c typedef {declared.name}", spelled(declared.type)
        elif isinstance(declared, c_ast.Decl) and declared.name:
            yield f"c function {declared.name}", spelled(declared.type)


def evaluate(expressions: list[str], includes: str, include: Path) -> dict[str, int]:
    """Compiles the expressions into a table, and finds that in the object file."""
    source = f"{includes}const int64_t table[] = {{{MARKER}, {', '.join(expressions)}}};\n"
    with tempfile.TemporaryDirectory() as directory:
        compiled = Path(directory, "table.o")
        # MXBRIDGE_NO_INCLUDES keeps a dlpack.h of the system's from standing in for ours.
        standard = [f"-include{name}.h" for name in ("stdbool", "stddef", "stdint")]
        compile_c(source, "-DMXBRIDGE_NO_INCLUDES", *standard, "-I", include, "-c", "-o", compiled)
        table = compiled.read_bytes().partition(struct.pack("<q", MARKER))[2]
    return dict(zip(expressions, struct.unpack_from(f"<{len(expressions)}q", table), strict=True))


def of_headers(include: Path) -> dict[str, str]:
    headers = sorted(path.relative_to(include) for path in include.rglob("*.h"))
    includes = c_header.includes(include)
    options = ["-E", "-DMXBRIDGE_NO_INCLUDES", "-I", include]

    facts = dict(declarations(include))
    expressions = re.findall(r"{(.*?)}", " ".join(facts.values()))
    numbers = evaluate(expressions, includes, include)
    facts = {key: re.sub(r"{(.*?)}", lambda found: str(numbers[found[1]]), facts[key]) for key in facts}

    def macros(source: str) -> set[tuple[str, str]]:
        return set(re.findall(r"#define (\w+) ?(.*)", compile_c(source, *options, "-dM")))

    for name, value in macros(includes) - macros(""):
        facts[f"c macro {name}"] = "any value" if UNFROZEN_VALUES.fullmatch(name) else value.strip() or "empty"
    return facts | {f"c header {header}": "installed" for header in headers}


def of_library(library: Path) -> dict[str, str]:
    lines = output_of("nm", "--dynamic", "--defined-only", "--format=posix", library).splitlines()
    symbols = [line.split()[:2] for line in lines]
    facts = {f"c symbol {name}": "function" if kind in "TWi" else "data" for name, kind in symbols}
    soname = re.search(r"\(SONAME\).*\[(.*)\]", output_of("readelf", "--dynamic", library))
    return facts | {"c soname": soname[1] if soname else "none"}
