"""Has real MXNet save and run one family's cases: `python -m models.reference FAMILY FOLDER [NUMBER ...]`.

Case 7 gives `7-symbol.json`, `7-0000.params`, and `7.pickle` with its outputs' names, its arrays at each size, and what
MXNet 1 says of its symbol.
"""

import json
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import mxnet as mx
import numpy as np
from models.cases import cases_of

VERSION = int(mx.__version__[0])


def random_weight(rng, name, shape):
    """Values with which a deep network's activations neither vanish nor overflow."""
    if name.endswith(("_var", "gamma")):
        return rng.uniform(0.5, 1.5, shape)
    scale = 1.2 / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.2
    return rng.standard_normal(shape, np.float32) * scale


def as_list(outputs):
    return list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]


def built_symbol(case):
    # A model would convert most inputs to float32 if the graph did not declare their dtypes.
    variables = [mx.sym.var(name, dtype=None if x.dtype == "float32" else x.dtype) for name, x in case.inputs.items()]
    with mx.name.NameManager():
        return mx.sym.Group(as_list(case.build(mx.sym, *variables)))


def facts_of(symbol, inputs):
    shapes, dtypes = ({name: getattr(x, fact) for name, x in inputs.items()} for fact in ("shape", "dtype"))
    # We have one operator for `stack` and `_npi_stack`, which mean the same.
    graph = json.loads(symbol.tojson().replace('"_npi_stack"', '"stack"'))
    return {
        "graph": {key: graph[key] for key in ("nodes", "arg_nodes", "heads", "attrs")},
        "arguments": symbol.list_arguments(),
        "states": symbol.list_auxiliary_states(),
        "internals": symbol.get_internals().list_outputs(),
        "shapes": symbol.infer_shape(**shapes),
        "dtypes": symbol.infer_type(**dtypes),
    }


def save_symbol(case, rng, first, prefix):
    """Returns the graph, its weights, and a function that runs the graph."""
    symbol = built_symbol(case)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()

    def infer(inputs):
        shapes, _, state_shapes = symbol.infer_shape(**{name: array.shape for name, array in inputs.items()})
        dtypes, _, state_dtypes = symbol.infer_type(**{name: array.dtype for name, array in inputs.items()})
        return zip(names, shapes + state_shapes, dtypes + state_dtypes)  # noqa: B905  Python 3.8 has no `strict`.

    found = infer(first) if len(names) > len(first) else []
    unknown = [variable for variable in found if variable[0] not in first and not variable[0].endswith("label")]
    weights = {name: random_weight(rng, name, shape).astype(dtype) for name, shape, dtype in unknown}
    saved = {
        f"{'arg' if name in symbol.list_arguments() else 'aux'}:{name}": mx.nd.array(array, dtype=array.dtype)
        for name, array in weights.items()
    }
    symbol.save(f"{prefix}-symbol.json")
    if saved:
        mx.nd.save(f"{prefix}-0000.params", saved)

    def run(inputs):
        given = {name: np.zeros(shape, dtype) for name, shape, dtype in infer(inputs)}
        arrays = {name: mx.nd.array(array, dtype=array.dtype) for name, array in {**given, **weights, **inputs}.items()}
        states = {name: arrays.pop(name) for name in symbol.list_auxiliary_states()}
        bind = symbol.bind if VERSION == 1 else symbol._bind
        return bind(mx.cpu(), arrays, aux_states=states, grad_req="null").forward(is_train=False)

    return symbol, weights, run


def save_block(case, rng, first, prefix):
    class Function(mx.gluon.HybridBlock):
        def forward(self, *arrays):
            return case.build(mx, *arrays)

    block = Function() if case.kind == "numpy" else case.build(mx)
    make = mx.nd.array if VERSION == 1 else mx.np.array

    def run(inputs):
        return as_list(block(*(make(array, dtype=array.dtype) for array in inputs.values())))

    block.initialize(mx.init.Zero())
    block.hybridize()
    run(first)
    for name, parameter in block.collect_params().items():
        if not isinstance(parameter, mx.gluon.parameter.Constant):
            parameter.set_data(make(random_weight(rng, name, parameter.shape), dtype=parameter.dtype))
    block.export(prefix)
    # 2.0 cannot load all that it exports, so the graph is taken from the block.
    return block._cached_graph[1], {}, run


def record(case, prefix):
    rng = np.random.default_rng(0)
    samples = [{name: input.values(rng, size) for name, input in case.inputs.items()} for size in case.sizes]
    if VERSION == 2:
        (mx.npx.reset_np if case.kind == "symbol" else mx.npx.set_np)()
    symbol, weights, run = (save_symbol if case.kind == "symbol" else save_block)(case, rng, samples[0], prefix)
    if case.expected:
        return symbol.list_outputs(), [(x, as_list(case.expected(**x, **weights))) for x in samples], None
    facts = facts_of(symbol, samples[0]) if (case.kind, VERSION) == ("symbol", 1) else None
    if facts:
        # For `np.concatenate(axis=None)`, MXNet answers with a flat shape for the input whose shape it was given.
        shapes = zip(facts["arguments"], facts["shapes"][0])  # noqa: B905  Python 3.8 has no `strict`.
        facts["shapes"][0][:] = [samples[0][name].shape if name in samples[0] else shape for name, shape in shapes]
    return symbol.list_outputs(), [(x, [output.asnumpy() for output in run(x)]) for x in samples], facts


def main(family, folder, *numbers):
    warnings.simplefilter("ignore")
    for number, case in enumerate(cases_of(family)):
        if case.version == VERSION and (not numbers or str(number) in numbers):
            try:
                result = record(case, f"{folder}/{number}")
            except Exception:
                result = traceback.format_exc()
            Path(folder, f"{number}.pickle").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
