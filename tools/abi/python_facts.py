"""The public names of the mxbridge package, and their signatures without annotations."""

import ast
import dis
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import mxbridge

# No user calls these by name. The class's own signature stands for its constructors.
UNCALLED = {"__annotate_func__", "__del__", "__dict__", "__init__", "__new__", "__replace__", "__weakref__"}
# Libraries, and not the interpreter, use these, so their keywords count.
PROTOCOLS = ("__array", "__cuda_array", "__dlpack")


class Verbatim(str):
    """Text that a signature prints without quotes."""

    __repr__ = str.__str__


def is_public(name: str) -> bool:
    return not any(part.startswith("_") for part in name.split("."))


def literal(value: object) -> object:
    """A default as it is recorded. Any other repr could hold an address."""
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        return Verbatim(value.__name__ if isinstance(value, type) else "...")
    return value


def signature(function: Any) -> str:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return "(*args)"
    bare = [
        inspect.Parameter(p.name, p.kind, default=p.default if p.default is p.empty else literal(p.default))
        for p in parameters
    ]
    return str(inspect.Signature(bare))


def promises(text: str) -> tuple[set[str], set[str]]:
    """The ways in which a signature takes an argument, and the arguments that it requires."""
    function: Any = ast.parse(f"def f{text}: pass").body[0]
    found = function.args
    places = [str(i) for i in range(len(found.posonlyargs))]
    places += [f"{i} or {parameter.arg}" for i, parameter in enumerate(found.args, len(places))]
    # A parameter put before *args would take what used to go there.
    rest = {f"all from {len(places)}"} if found.vararg else set()
    rest |= {"any keyword"} if found.kwarg else set()
    defaults = [None] * (len(places) - len(found.defaults)) + found.defaults + found.kw_defaults
    named = dict(zip(places + [parameter.arg for parameter in found.kwonlyargs], defaults, strict=True))
    optional = {f"{place} = {ast.unparse(default)}" for place, default in named.items() if default}
    return {*named, *optional, *rest}, {place for place, default in named.items() if not default}


def extends(new: str, old: str) -> bool:
    """Whether two facts are signatures, and every call that fits the old means the same to the new."""
    if not new.startswith("(") or not old.startswith("("):
        return False
    (takes_now, requires_now), (took, required) = promises(new), promises(old)
    return took <= takes_now and requires_now <= required


def has_public_name(cls: type) -> bool:
    exported = getattr(mxbridge, cls.__name__, None) is cls
    return exported or is_public(f"{cls.__module__}.{cls.__name__}")


def members(cls: type) -> set[str]:
    """Those of the class and its bases, and the attributes that their constructors set."""
    constructors = filter(inspect.isfunction, (vars(base).get("__init__") for base in cls.__mro__))
    steps = (step for constructor in constructors for step in dis.get_instructions(constructor))
    assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return assigned | {member for base in cls.__mro__[:-1] for member in vars(base)}


def of_class(name: str, cls: type) -> Iterator[tuple[str, str]]:
    yield name, signature(cls)
    bases = [base for base in cls.__mro__[1:-1] if has_public_name(base)]
    for base in set(bases) - {Exception, BaseException}:
        yield f"{name} inherits {base.__name__}", "class"
    for member in members(cls).difference(UNCALLED, *map(members, bases)):
        value: Any = getattr(cls, member, None)
        if is_public(member) or member.startswith(PROTOCOLS):
            yield f"{name}.{member}", signature(value) if callable(value) else "attribute"
        elif member.startswith("__") and member.endswith("__") and callable(value):
            yield f"{name}.{member}", "special method"


def of_module(module: ModuleType) -> Iterator[tuple[str, str]]:
    yield module.__name__, "module"
    defined_here = (key for key, value in vars(module).items() if getattr(value, "__module__", 0) == module.__name__)
    for key in getattr(module, "__all__", None) or filter(is_public, defined_here):
        name, value = f"{module.__name__}.{key}", getattr(module, key)
        if isinstance(value, ModuleType):
            yield name, "module"
        elif isinstance(value, type):
            yield from of_class(name, value)
        else:
            yield name, signature(value) if callable(value) else "attribute"


def stand_in_for_pytorch() -> None:
    """Lets `mxbridge.torch` be read without PyTorch, whose version must not change the facts."""
    torch = sys.modules["torch"] = MagicMock()
    torch.nn.Module, torch.autograd.Function, torch.Tensor = (
        type(name, (), {}) for name in ("Module", "Function", "Tensor")
    )


def of_package() -> dict[str, str]:
    stand_in_for_pytorch()
    # The modules of the command line are no API. Their flags are.
    names = [found.name for found in pkgutil.iter_modules(mxbridge.__path__) if found.name != "commands"]
    modules = [mxbridge, *(importlib.import_module(f"mxbridge.{name}") for name in filter(is_public, names))]
    return {f"python {name}": fact for module in modules for name, fact in of_module(module)}
