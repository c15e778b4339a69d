"""The suite's comparisons of each device kernel with the host's result, and its checks of the store on a GPU.

The first argument is a folder of the suite, and may name a list in its gpu_checks.py after a dot.
"""

import importlib
import sys

import checks

if __name__ == "__main__":
    folder, _, name = sys.argv[1].partition(".")
    listed = getattr(importlib.import_module(f"{folder}.gpu_checks"), name or "ON_ANY_DRIVER")
    checks.main({check.__name__: check for check in listed}, sys.argv[2:])
