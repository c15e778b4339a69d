"""Writes the signatures of the operators in graphs, as the libraries in MXNet's wheels give them."""

import json
import re
import subprocess
import sys
from pathlib import Path

from generate.compat_lists import WHEEL_LIBRARIES
from generate.output import NOTICE, ROOT, emit

PRINT_SIGNATURES = """
import json, sys
from ctypes import *
library, count, names = CDLL(sys.argv[1]), c_uint(), POINTER(c_char_p)()
assert library.MXListAllOpNames(byref(count), byref(names)) == 0
for alias in sorted(names[: count.value]):
    op, name, key, text = c_void_p(), c_char_p(), c_char_p(), c_char_p()
    arguments, kinds, texts = (POINTER(c_char_p)() for _ in range(3))
    results = map(byref, [name, text, count, arguments, kinds, texts, key, text])
    assert library.NNGetOpHandle(alias, byref(op)) == library.MXSymbolGetAtomicSymbolInfo(op, *results) == 0
    fields = [b"%s: %s" % (arguments[i], kinds[i]) for i in range(count.value)]
    print(json.dumps([field.decode() for field in [alias, name.value, key.value or b"-", *fields]]))
"""


def described(library: Path) -> list[list[str]]:
    """For each name of an operator: that name, the one that files hold, the count key, and the arguments."""
    printed = subprocess.check_output([sys.executable, "-c", PRINT_SIGNATURES, str(library)], text=True)
    return [json.loads(line) for line in printed.splitlines()]


def main() -> None:
    lines = (ROOT / "docs/reference/graph-operators.md").read_text().splitlines()
    ours = {name for line in lines if line.startswith("`") for name in re.findall(r"`(\w+)`", line)}
    # Each operator's version, names and other fields. What both versions have is described as 1.9.1 does.
    operators: dict[str, tuple[int, list[str], list[str]]] = {}
    seen = set()
    for version, library in WHEEL_LIBRARIES.items():
        for alias, name, *fields in sorted(described(library), key=lambda row: row[0] != row[1]):
            if name in ours and alias not in seen and (alias == name or name in operators):
                seen.add(alias)
                operators.setdefault(name, (version, [], fields))[1].append(alias)
    rows = [[str(version), " ".join(names), *fields] for _, (version, names, fields) in sorted(operators.items())]
    emit({"src/graph/signatures.tsv": "\n".join([f"# {NOTICE}", *map("\t".join, rows), ""])})


if __name__ == "__main__":
    main()
