"""The lists in compat/names/. Run as a program, it rewrites them from MXNet's wheels."""

import ctypes
import sys
from pathlib import Path

from programs import ROOT, run

DIRECTORY = ROOT / "compat/names"
LISTERS = {"operators": "MXListAllOpNames", "packed_functions": "MXNetFuncListGlobalNames"}
KINDS = ["functions", *LISTERS]


def symbols(library):
    """Maps each exported name of MXNet's style to nm's letter for it."""
    lines = run("nm", "--dynamic", "--defined-only", "--format=posix", library).splitlines()
    return dict(line.split()[:2] for line in lines if line.startswith(("MX", "NN")))


def names_in(library, kind):
    if kind == "functions":
        return set(symbols(library))
    # Two MXNets cannot share a process.
    return set(run(sys.executable, __file__, library, kind, env={"PYTHONPATH": ROOT / "tests"}).split())


def text(kind, library1, library2):
    versions = {"1": names_in(library1, kind), "2": names_in(library2, kind)}
    lines = ["# Each name, and the major versions of MXNet that have it. Written by `make compat-lists`."]
    for name in sorted(versions["1"] | versions["2"]):
        lines.append(" ".join([name, *(version for version in versions if name in versions[version])]))
    return "\n".join(lines) + "\n"


def committed(kind, version):
    rows = [line.split() for line in (DIRECTORY / f"{kind}.txt").read_text().splitlines()[1:]]
    return {name for name, *versions in rows if str(version) in versions}


def print_names(library, kind):
    count, names = ctypes.c_uint(), ctypes.POINTER(ctypes.c_char_p)()
    assert getattr(ctypes.CDLL(library), LISTERS[kind])(ctypes.byref(count), ctypes.byref(names)) == 0
    print(*(name.decode() for name in names[: count.value]))


if __name__ == "__main__":
    if sys.argv[1:]:
        print_names(*sys.argv[1:])
    else:
        libraries = [Path(sys.prefix, f"peers/mxnet{version}/mxnet/libmxnet.so") for version in (1, 2)]
        for kind in KINDS:
            (DIRECTORY / f"{kind}.txt").write_text(text(kind, *libraries))
