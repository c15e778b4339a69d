"""Operators are listed and described as MXNet lists and describes them."""

import re

import numpy as np


def meaning(type_info):
    """A type and its default, if it has one, without the details in which MXNet itself varies."""
    kind, *default = re.split(r", ?(?:required$|optional, default=)", type_info.replace("-or-Symbol", ""))
    # MXNet has no name for this one type.
    kind = kind or "long or None"
    kind = "dtype" if "'float32'" in kind else re.sub("<.*>", "<>", kind)
    default = [text.strip("'") for text in default if text]
    if kind == "Shape(tuple)":
        default = [text.replace("None", "[]") for text in default]
    return kind, [np.float32(text) if re.fullmatch(r"[-\de.]+", text) else text for text in default]


def test_names_aliases_and_arguments_are_mxnets(mx, reference):
    theirs = reference.aliases()
    for name, aliases in mx.aliases().items():
        if name.startswith("_mxnet1_"):
            continue
        assert sorted(aliases) == sorted(theirs[name]), name
        assert all(mx.operator(alias).value == mx.operator(name).value for alias in aliases)
        described = [library.describe(name) for library in (mx, reference)]
        ours, mxnets = ([(key, meaning(kind)) for key, kind, _ in each[2]] for each in described)
        assert (ours, described[0][3]) == (mxnets, described[1][3]), name
