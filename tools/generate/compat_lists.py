"""Writes the lists that the libmxnet.so stand-ins include, from our header and the libraries in MXNet's wheels."""

import subprocess
import sys
from pathlib import Path

from generate import c_header
from generate.output import NOTICE, emit

WHEEL_LIBRARIES = {version: Path(sys.prefix, f"peers/mxnet{version}/mxnet/libmxnet.so") for version in (1, 2)}

# Each list of registered names, with the C function that gives it.
REGISTRIES = {"operators": "MXListAllOpNames", "packed_functions": "MXNetFuncListGlobalNames"}

PRINT_REGISTRY = """
import ctypes, sys
count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
assert ctypes.CDLL(sys.argv[1])[sys.argv[2]](ctypes.byref(count), ctypes.byref(names)) == 0
print(*(name.decode() for name in names[: count.value]))
"""


def symbols(library: Path) -> dict[str, str]:
    """Maps each exported name that starts with MX or NN to nm's letter for it, such as W for a weak symbol."""
    output = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--format=posix", library], text=True)
    return {name: letter for name, letter, *_ in map(str.split, output.splitlines()) if name.startswith(("MX", "NN"))}


def registered_names(library: Path, registry: str) -> set[str]:
    """Asks in a new process, because two versions of MXNet cannot share one."""
    command = [sys.executable, "-c", PRINT_REGISTRY, str(library), REGISTRIES[registry]]
    return set(subprocess.check_output(command, text=True).split())


def name_list(in_mxnet1: set[str], in_mxnet2: set[str]) -> list[str]:
    """Sorted calls of the macros in compat/names.h."""
    macros = dict.fromkeys(in_mxnet1, "ONLY_1") | dict.fromkeys(in_mxnet2, "ONLY_2")
    macros |= dict.fromkeys(in_mxnet1 & in_mxnet2, "BOTH")
    return [f"{macros[name]}({name})" for name in sorted(macros)]


def main() -> None:
    functions = c_header.functions()
    # Two functions return no status. compat/errors.c defines the first, and MXNet's clients have no use for the second.
    forwarded = [
        f"FUNCTION({function.name}, ({c_header.as_c(function.type.args)}), "
        f"({', '.join(parameter.name for parameter in c_header.parameters(function.type))}))"
        for function in functions
        if function.name not in ("MXGetLastError", "MXDLPackCapsuleDestructor")
    ]
    ours, wheels = {function.name for function in functions}, WHEEL_LIBRARIES.values()
    lists = {
        "forwarded_functions": forwarded,
        "absent_functions": name_list(*(symbols(library).keys() - ours for library in wheels)),
    }
    for registry in REGISTRIES:
        lists[registry] = name_list(*(registered_names(library, registry) for library in wheels))
    emit({f"compat/names/{name}.inc": "\n".join([f"/* {NOTICE} */", *lines, ""]) for name, lines in lists.items()})


if __name__ == "__main__":
    main()
