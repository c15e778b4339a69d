"""The table in docs/operators.md. Run as a program, it rewrites the table from the library."""

import os
import re

from ops.client import Library
from programs import ROOT

PAGE = ROOT / "docs/operators.md"

# gpu_checks.py checks this against what the simulated driver sees.
THROUGH_HOST = {
    *("_random_uniform", "_random_normal", "take", "gather_nd", "_scatter_set_nd", "_contrib_allclose"),
    *("sum", "mean", "max", "min", "norm", "argmax", "argmin", "cast_storage", "_sparse_retain"),
}


def argument(name, type_info):
    if type_info.startswith("NDArray"):
        return "*" * type_info.endswith("[]") + name
    return name + "".join(re.findall("default(=.*)", type_info))


def row(mx, name, aliases):
    _, about, arguments, _ = mx.describe(name)
    signature = ", ".join(argument(key, type_info) for key, type_info, _ in arguments)
    about = about if about.endswith(".") else re.sub("^[^,]+", r"`\g<0>`", about)
    # The prefixed aliases only place an operator in other namespaces of MXNet's frontends.
    aliases = [f"`{alias}`" for alias in aliases if not alias.startswith(("_npi_", "_npx_", "_sparse_"))]
    place = "host" if name in THROUGH_HOST else "device"
    return f"| `{name}` | `{signature}` | {about} | {place} | {', '.join(aliases)} |\n"


def page_with_table(mx):
    rows = "".join(row(mx, name, aliases) for name, aliases in mx.aliases().items())
    header = "| Operator | Inputs and parameters | Result | On a GPU | Aliases |\n" + "| --- " * 5 + "|\n"
    return PAGE.read_text().split("| Operator | Inputs")[0] + header + rows


if __name__ == "__main__":
    PAGE.write_text(page_with_table(Library(os.environ["MXBRIDGE_LIBRARY"])))
