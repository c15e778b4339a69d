"""What MXNet's Python package imports, and a current NumPy or Python no longer has."""

import builtins
import functools
import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

# NumPy 2 has a `bool` and a `long` again, with other meanings.
PYTHON_TYPES = {"bool": bool, "complex": complex, "float": float, "int": int, "object": object, "str": str}


def _missing(what: str, package: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        raise ModuleNotFoundError(f"{what} needs another package; run `pip install {package}`")

    return refuse


def _in1d(elements: Any, tests: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(elements, tests, assume_unique, invert).ravel()


REMOVED: dict[str, object] = {
    **PYTHON_TYPES,
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], np.inf),
    **dict.fromkeys(["NAN", "NaN"], np.nan),
    **{name: _missing(f"np.{name}", "numpy-financial") for name in ["mirr", "npv", "pmt", "ppmt", "pv", "rate"]},
    "NINF": -np.inf,
    "NZERO": -0.0,
    "PZERO": 0.0,
    "alltrue": np.all,
    "compat": SimpleNamespace(basestring=str),
    "cumproduct": np.cumprod,
    "float_": np.float64,
    "in1d": _in1d,
    "msort": lambda array: np.sort(array, axis=0),
    "product": np.prod,
    "round_": np.round,
    "row_stack": np.vstack,
    "sometrue": np.any,
    "trapz": vars(np).get("trapezoid"),
}


def restore_in_numpy() -> None:
    """Adds the removed names to NumPy itself, for a program that uses them too."""
    vars(np).update({name: value for name, value in REMOVED.items() if name not in vars(np)})


def _module(name: str, contents: Mapping[str, object]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(contents)
    return module


def _version(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


@functools.cache
def _substitute(name: str) -> ModuleType | None:
    """The module that MXNet gets for a name, if it is not the real one."""
    if name == "numpy":
        return _module(name, {**REMOVED, **vars(np), **PYTHON_TYPES})
    if name == "distutils.version":
        return _module(name, {"LooseVersion": _version, "StrictVersion": _version})
    # Gluon imports it always, and uses it only to download.
    if name == "requests" and importlib.util.find_spec(name) is None:
        return _module(name, {"get": _missing("downloading", "requests")})
    return None


def old_import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    return (level == 0 and _substitute(name)) or builtins.__import__(name, globals, locals, fromlist or (), level)
