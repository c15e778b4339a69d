"""Arrays with MXNet's C ABI behind them, shared with any DLPack library without a copy."""

# Importing the package loads neither NumPy nor `typing`, since either takes longer than all of this. Hence
# the `TYPE_CHECKING = False` in the modules below, which type checkers take as true.

from mxbridge import _context, _dtypes, _functions, _indexing, _interchange, _native, errors, operators, updates
from mxbridge._context import Context, cpu, cpu_pinned, current_context, gpu
from mxbridge._creation import arange, array, eye, full, linspace, ones, zeros
from mxbridge._functions import *  # noqa: F403
from mxbridge._interchange import asarray, from_numpy, to_dlpack_for_read, to_dlpack_for_write
from mxbridge._native import from_dlpack, invoke
from mxbridge._native import wait_all as waitall
from mxbridge._ndarray import NDArray, empty
from mxbridge.errors import MXNetError
from mxbridge.operators import *  # noqa: F403
from mxbridge.updates import *  # noqa: F403

__version__ = _native.version()


def _load_sparse() -> "tuple[type[NDArray], type[NDArray]]":
    from mxbridge import sparse

    return sparse.RowSparseNDArray, sparse.CSRNDArray


_native.register(
    array_class=NDArray,
    copy_required_error=errors.CopyRequiredError,
    make_error=errors._make_error,
    resolve_context=_context.describe,
    entered_contexts=_context._entered.get,
    resolve_dtype=_dtypes.describe,
    import_slow=_interchange.import_slow,
    copy_operand=_interchange.copy_operand,
    select=_indexing.select,
    check_float32=_dtypes.check_float32,
    load_sparse=_load_sparse,
)

# The names that are imported on first use, each with its submodule.
_LAZY = {
    "Model": "model",
    "Table": "table",
    "cpu_shared": "shared",
    "cuda": "cuda",
    "dump_state": "state",
    "enable_mxnet": "_frontend",
    "files": "files",
    "image": "image",
    "kv": "kv",
    "load": "files",
    "load_frombuffer": "files",
    "profiler": "profiler",
    "random": "random",
    "recordio": "recordio",
    "save": "files",
    "sparse": "sparse",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mxbridge import cuda, files, image, kv, profiler, random, recordio, sparse
    from mxbridge._frontend import enable_mxnet
    from mxbridge.files import load, load_frombuffer, save
    from mxbridge.model import Model
    from mxbridge.shared import cpu_shared
    from mxbridge.state import dump_state
    from mxbridge.table import Table
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'mxbridge' has no attribute {name!r}")
        module = __import__(f"mxbridge.{_LAZY[name]}", fromlist=["__name__"])
        globals()[name] = module if name == _LAZY[name] else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Context",
    "MXNetError",
    "Model",
    "NDArray",
    "Table",
    "arange",
    "array",
    "asarray",
    "cpu",
    "cpu_pinned",
    "cpu_shared",
    "cuda",
    "current_context",
    "dump_state",
    "empty",
    "enable_mxnet",
    "errors",
    "eye",
    "files",
    "from_dlpack",
    "from_numpy",
    "full",
    "gpu",
    "image",
    "invoke",
    "kv",
    "linspace",
    "load",
    "load_frombuffer",
    "ones",
    "profiler",
    "random",
    "recordio",
    "save",
    "sparse",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "waitall",
    "zeros",
]
__all__ += _functions.__all__
__all__ += operators.__all__
__all__ += updates.__all__

# Version 0.1.0 defined `clip` in `operators`, where its pickles look for it.
vars(operators)["clip"] = _functions.clip
