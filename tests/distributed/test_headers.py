"""The binding's constants and prototypes, against each MPI's own header."""

import re

from programs import ROOT, run

SOURCE = (ROOT / "src/collective/mpi/abi.rs").read_text()
C_TYPES = {
    "c_int": "int",
    "c_char": "char",
    "c_void": "void",
    "CopyAttribute": "MPI_Comm_copy_attr_function *",
    "DeleteAttribute": "MPI_Comm_delete_attr_function *",
}


def in_c(rust):
    *pointers, name = rust.split()
    return "const " * ("*const" in pointers) + C_TYPES.get(name, f"MPI_{name}") + " *" * len(pointers)


def has_type(expression, arguments):
    types = ", ".join(in_c(argument) for argument in arguments.split(",") if argument.strip())
    return f"_Generic({expression}, int (*)({types or 'void'}): 1, default: 0)"


def facts(mpi):
    for name, arguments in re.findall(r"fn (MPI_\w+)\(([^)]*)\);", SOURCE):
        yield has_type(name, arguments)
    for name, arguments in re.findall(r'pub type (\w+) =\s+(?:unsafe )?extern "C" fn\(([^)]*)\)', SOURCE):
        yield has_type(f"({C_TYPES[name]})0", arguments)
    for name, number, symbol in re.findall(r'const (MPI_\w+) = (\w+) or "(\w+)"', SOURCE):
        yield f"{name} == {number.replace('_', '') if mpi.name == 'mpich' else f'(void *)&{symbol}'}"
    for name, number in re.findall(r"const (MPI_\w+): c_int = (\d+)", SOURCE):
        yield f"{name} == {number}"
    for name in re.findall(r"pub type (\w+) = Handle", SOURCE):
        yield f"sizeof(MPI_{name}) <= sizeof(size_t)"
    longest = re.search(r"LONGEST_TEXT: usize = (\d+)", SOURCE)[1]
    yield f"MPI_MAX_LIBRARY_VERSION_STRING <= {longest} && MPI_MAX_ERROR_STRING <= {longest}"
    yield "sizeof(MPI_Status) <= 8 * " + re.search(r"StatusSpace = \[u64; (\d+)\]", SOURCE)[1]


def test_the_binding_agrees_with_mpi_h(mpi, tmp_path):
    checks = [f'if (!({fact})) puts("{fact}");' for fact in facts(mpi)]
    assert len(checks) > 30
    source = "#include <mpi.h>\n#include <stdio.h>\nint main(void) {\n" + "\n".join(checks) + "\n}\n"
    run(
        "cc",
        f"-I{mpi.include}",
        "-xc",
        "-",
        "-xnone",
        "-o",
        tmp_path / "facts",
        *mpi.link_flags,
        input=source,
    )
    assert run(tmp_path / "facts") == ""
