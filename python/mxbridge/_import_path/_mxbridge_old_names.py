"""What MXNet's Python package uses, and a current NumPy, SciPy or Python no longer has."""

import builtins
import functools
import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

# NumPy 2 has a `bool` and a `long` again, with other meanings.
PYTHON_TYPES = {"bool": bool, "complex": complex, "float": float, "int": int, "object": object, "str": str}
_parse_numbers = np.fromstring


def _missing(what: str, package: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        raise ModuleNotFoundError(f"{what} needs another package; run `pip install {package}`")

    return refuse


def _in1d(elements: Any, tests: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(elements, tests, assume_unique, invert).ravel()


def _asfarray(values: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(values, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _fromstring(text: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    return _parse_numbers(text, dtype, count, sep=sep) if sep else np.frombuffer(text, dtype, count).copy()


REMOVED: dict[str, object] = {
    **PYTHON_TYPES,
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], np.inf),
    **dict.fromkeys(["NAN", "NaN"], np.nan),
    **{name: _missing(f"np.{name}", "numpy-financial") for name in ["mirr", "npv", "pmt", "ppmt", "pv", "rate"]},
    "NINF": -np.inf,
    "NZERO": -0.0,
    "PZERO": 0.0,
    "alltrue": np.all,
    "asfarray": _asfarray,
    "asscalar": lambda array: array.item(),
    "bool8": np.bool_,
    "compat": SimpleNamespace(basestring=str),
    "cumproduct": np.cumprod,
    "float_": np.float64,
    "in1d": _in1d,
    "int0": np.intp,
    "mat": np.asmatrix,
    "msort": lambda array: np.sort(array, axis=0),
    "product": np.prod,
    "round_": np.round,
    "row_stack": np.vstack,
    "sometrue": np.any,
    "string_": np.bytes_,
    "trapz": vars(np).get("trapezoid"),
    "unicode": str,
    "unicode_": np.str_,
}


def restore_in_numpy() -> None:
    """Adds the removed names to NumPy itself, for a program that uses them too."""
    vars(np).update({name: value for name, value in REMOVED.items() if name not in vars(np)}, fromstring=_fromstring)


def with_new_methods(code: CodeType) -> CodeType:
    """The code with calls of `tobytes` for those of `tostring`, which arrays have lost."""
    constants = [with_new_methods(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    names = ["tobytes" if name == "tostring" else name for name in code.co_names]
    return code.replace(co_consts=tuple(constants), co_names=tuple(names))


class _WideSum:
    """An attribute of a metric that stays a float64. Under NumPy 2, `0.0 + float32` is a float32, and sums drift."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, metric: object, value: object) -> None:
        vars(metric)[self.name] = np.float64(value) if isinstance(value, np.floating) else value


def patch_module(module: ModuleType) -> None:
    """Changes what one of MXNet's modules has defined, where it counts on an old NumPy or SciPy."""
    if module.__name__ == "mxnet.metric":
        for name in "sum_metric", "global_sum_metric":
            setattr(module.EvalMetric, name, _WideSum(name))
    # Each `mx.nd.array` looks into `scipy.sparse.csr`, which warns, and which SciPy 2 removes.
    if sparse := vars(module).get("spsp"):
        vars(module)["spsp"] = _module(sparse.__name__, {**vars(sparse), "csr": sparse})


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
