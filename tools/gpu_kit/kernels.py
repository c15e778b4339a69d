"""The suite's comparisons of each device kernel with the host's result, and its checks of the store on a GPU."""

import importlib
import sys

import checks

if __name__ == "__main__":
    module = importlib.import_module(f"{sys.argv[1]}.gpu_checks")
    checks.main({check.__name__: check for check in module.ON_ANY_DRIVER}, sys.argv[2:])
