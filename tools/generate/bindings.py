"""Translates the C headers into the Python package's declarations, for its Rust extension and for ctypes.

Each side gets only the functions that its source calls, so a library that lacks some other function still loads.
"""

import re
from collections.abc import Iterable
from typing import Any

from pycparser import c_ast  # type: ignore[import-untyped]

from generate import c_header
from generate.output import NOTICE, ROOT, emit

RUST_FILE, CTYPES_FILE = "python/src/sys.rs", "python/mxbridge/_c_api.py"
CONSTANTS_FILE = "python/mxbridge/_constants.py"

# Each basic C type, in Rust and in ctypes.
BASIC_TYPES = {
    "void": ("c_void", "None"),
    "char": ("c_char", "c_char"),
    "bool": ("bool", "c_bool"),
    "float": ("f32", "c_float"),
    "double": ("f64", "c_double"),
    "int": ("c_int", "c_int"),
    "unsigned int": ("c_uint", "c_uint"),
    "size_t": ("usize", "c_size_t"),
    **{f"int{bits}_t": (f"i{bits}", f"c_int{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": (f"u{bits}", f"c_uint{bits}") for bits in (8, 16, 32, 64)},
}
# C declares these as pointers, but they are numbers that the library checks. As integers, Rust can send them anywhere.
CHECKED_HANDLES = {"NDArrayHandle", "OpHandle", "AtomicSymbolCreator", "RecordIOHandle"}

NODES = c_header.declarations()
TYPEDEFS = {node.name: node.type for node in NODES if isinstance(node, c_ast.Typedef)}
BODIES = [getattr(node.type, "type", node.type) for node in NODES]
STRUCTS = {body.name: body.decls for body in BODIES if isinstance(body, c_ast.Struct)}
ENUMS = {body.name: body.values.enumerators for body in BODIES if isinstance(body, c_ast.Enum)}


def constants() -> dict[str, str]:
    """The value of each enumerator, and of DLPack's macros."""
    macros = c_header.compile_c(
        "#include <mxbridge/dlpack.h>", "-E", "-dM", "-DMXBRIDGE_NO_INCLUDES", "-I", ROOT / "include"
    )
    enumerators = {item.name: c_header.as_c(item.value) for items in ENUMS.values() for item in items}
    return dict(sorted(re.findall(r"#define (DLPACK_\w+) (\d+)", macros))) | enumerators


def functions_called_in(pattern: str) -> list[Any]:
    """The functions that the matching files name after a dot, as in `mx().MXNDArrayFree` or `c.MXKVStoreFree`."""
    names = {name for path in ROOT.glob(pattern) for name in re.findall(r"\.(\w+)", path.read_text())}
    return [function for function in c_header.functions() if function.name in names]


def type_name(node: Any) -> str:
    """The name in a `TypeDecl` node, or "" for any other node."""
    if not isinstance(node, c_ast.TypeDecl):
        return ""
    return " ".join(node.type.names) if isinstance(node.type, c_ast.IdentifierType) else str(node.type.name)


def rust_function(node: Any) -> str:
    parameters = ", ".join(f"{item.name}: {rust_type(item.type)}" for item in c_header.parameters(node))
    result = "" if type_name(node.type) == "void" else f" -> {rust_type(node.type)}"
    return f'unsafe extern "C" fn({parameters}){result}'


def rust_type(node: Any) -> str:
    if name := type_name(node):
        return BASIC_TYPES[name][0] if name in BASIC_TYPES else "c_int" if name in ENUMS else name
    if isinstance(node, c_ast.FuncDecl):
        return f"Option<{rust_function(node)}>"
    if isinstance(node.type, c_ast.FuncDecl):
        return rust_type(node.type)
    return f"*{'const' if 'const' in node.type.quals else 'mut'} {rust_type(node.type)}"


def rust_source() -> Iterable[str]:
    yield f"//! The C headers' declarations. {NOTICE}\n"
    yield "#![allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::all)]\n"
    yield "use std::ffi::{CStr, c_char, c_int, c_uint, c_void};\n"
    for name, value in constants().items():
        yield f"pub const {name}: {'u64' if '_FLAG_' in name else 'u32' if name.isupper() else 'c_int'} = {value};"
    yield ""
    for name, node in TYPEDEFS.items():
        if name not in STRUCTS | ENUMS:
            yield f"pub type {name} = {'usize' if name in CHECKED_HANDLES else rust_type(node)};"
    for name, fields in STRUCTS.items():
        yield f"\n#[repr(C)]\n#[derive(Clone, Copy)]\npub struct {name} {{"
        yield from (f"    pub {field.name}: {rust_type(field.type)}," for field in fields)
        yield "}"
    functions = functions_called_in("python/src/**/*.rs")
    yield "\npub struct Library {"
    yield from (f"    pub {function.name}: {rust_function(function.type)}," for function in functions)
    yield "}\n\nimpl Library {"
    yield "    /// # Safety\n    ///\n    /// `symbol` must return the address of libmxbridge's function of that name."
    yield "    pub unsafe fn find<E>(symbol: impl Fn(&CStr) -> Result<*mut c_void, E>) -> Result<Self, E> {"
    yield "        // SAFETY: each field has the type of its function's prototype.\n        Ok(unsafe { Self {"
    yield from (f'            {item.name}: std::mem::transmute(symbol(c"{item.name}")?),' for item in functions)
    yield "        } })\n    }\n}"


def ctypes_type(node: Any) -> str:
    if name := type_name(node):
        return name if name in STRUCTS else BASIC_TYPES[name][1] if name in BASIC_TYPES else ctypes_type(TYPEDEFS[name])
    if isinstance(node, c_ast.FuncDecl) or isinstance(node.type, c_ast.FuncDecl):
        return "c_void_p"
    target = ctypes_type(node.type)
    return {"None": "c_void_p", "c_char": "c_char_p"}.get(target, f"POINTER({target})")


def ctypes_source() -> Iterable[str]:
    declarations = []
    for function in functions_called_in("python/mxbridge/**/*.py"):
        types = (ctypes_type(item.type) for item in c_header.parameters(function.type))
        declarations.append(f"{function.name} = declare({', '.join([repr(function.name), *types])})")
    for name, fields in reversed(STRUCTS.items()):
        if re.search(rf"\b{name}\b", "".join(declarations)):
            pairs = "".join(f"        ({field.name!r}, {ctypes_type(field.type)}),\n" for field in fields)
            declarations.insert(0, f"class {name}(Structure):\n    _fields_ = (\n{pairs}    )\n")
    imported = sorted(set(re.findall(r"\b(?:c_\w+|POINTER|Structure)\b", "\n".join(declarations))))
    yield f'"""The C functions that the package calls through ctypes. {NOTICE}"""\n\n# ruff: noqa\n# fmt: off'
    yield f"from ctypes import {', '.join(imported)}\n\nfrom mxbridge._library import declare\n"
    yield from declarations


def constants_source() -> Iterable[str]:
    yield f'"""The C headers\' constants, and the library\'s SONAME. {NOTICE}"""\n'
    yield f'SONAME = "{(ROOT / "SONAME").read_text().strip()}"\n'
    yield from (f"{name} = {value}" for name, value in constants().items())


if __name__ == "__main__":
    sources = {RUST_FILE: rust_source(), CTYPES_FILE: ctypes_source(), CONSTANTS_FILE: constants_source()}
    emit({path: "".join(f"{line}\n" for line in lines) for path, lines in sources.items()})
