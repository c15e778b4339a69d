"""Small networks with seeded weights, which are the same on either library."""

import numpy as np
from mapped import mx
from samples import noise

sym = mx.sym


def weight(name, shape):
    if name.endswith(("_var", "gamma")):
        return mx.nd.array(np.random.uniform(0.5, 1.5, shape))
    return mx.nd.array(np.random.standard_normal(shape) * (1.2 / np.sqrt(np.prod(shape[1:])) if shape[1:] else 0.2))


def classifier():
    x = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=8, pad=(1, 1), name="conv")
    x = sym.Activation(sym.BatchNorm(x, fix_gamma=False, name="bn"), "relu", name="relu")
    x = sym.Flatten(sym.Pooling(x, (1, 1), "avg", global_pool=True, name="pool"), name="features")
    return sym.SoftmaxOutput(sym.FullyConnected(sym.Dropout(x, name="drop"), num_hidden=5, name="fc"), name="softmax")


def weights_of(symbol, **inputs):
    """The arguments and the auxiliary states, without the inputs and the labels."""
    arguments, _, states = symbol.infer_shape(**inputs)
    pairs = zip(symbol.list_arguments(), arguments), zip(symbol.list_auxiliary_states(), states)  # noqa: B905
    return [{n: weight(n, shape) for n, shape in each if n not in inputs and "label" not in n} for each in pairs]


def save_classifier(prefix="net"):
    symbol = classifier()
    mx.model.save_checkpoint(prefix, 3, symbol, *weights_of(symbol, data=(1, 3, 8, 8)))


def initialized(block, *inputs):
    block.initialize(mx.init.Zero())
    block(*inputs)
    for name, parameter in block.collect_params().items():
        parameter.set_data(weight(name, parameter.shape))
    return block


def images(count, height=8, width=8):
    return noise(count, 3, height, width)


def within(tolerance, array):
    """A result that may differ by so much, as resized pixels do."""
    return {"within": tolerance, "values": array.asnumpy()}
