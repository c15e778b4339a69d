import copy
import json
import pickle

import numpy as np
from mapped import mx
from networks import classifier, images, weights_of
from samples import noise, raised

sym = mx.sym


def _facts(symbol):
    graph = json.loads(symbol.tojson())
    names = symbol.list_arguments(), symbol.list_auxiliary_states(), symbol.list_inputs(), symbol.list_outputs()
    return (
        graph["nodes"],
        [head[:2] for head in graph["heads"]],
        graph["arg_nodes"],
        names,
        symbol.name,
        symbol.attr_dict(),
    )


def graphs_are_built_cut_and_copied():
    net = classifier()
    inner = net.get_internals()
    for symbol in net, inner, inner["bn_output"], inner[3], net.get_children(), sym.Group([net, inner["conv_weight"]]):
        yield _facts(symbol)
    yield _facts(copy.deepcopy(net)), _facts(pickle.loads(pickle.dumps(net))), _facts(sym.load_json(net.tojson()))
    yield len(inner), inner["data"].get_children()


def inputs_that_are_left_out_become_variables():
    x = sym.var("x")
    yield _facts(sym.FullyConnected(num_hidden=2, no_bias=True, name="fc"))
    yield _facts(sym.LeakyReLU(x, act_type="prelu", name="a")), _facts(sym.LeakyReLU(x, name="b"))
    yield _facts(sym.UpSampling(x, scale=2, sample_type="bilinear", num_filter=3, name="up"))
    for mode in "lstm", "gru":
        yield _facts(sym.RNN(x, state_size=3, num_layers=1, mode=mode, state_outputs=True, name="rnn"))
    yield _facts(sym.SequenceMask(x, use_sequence_length=True, name="mask")), _facts(sym.SequenceMask(x, name="all"))
    yield _facts(sym.Concat(*sym.split(x, 3, name="parts"), name="joined"))


def variables_are_replaced():
    head = sym.FullyConnected(sym.var("features"), num_hidden=2, name="head")
    yield _facts(head(features=classifier().get_internals()["features_output"], name="whole")), _facts(head)
    yield raised(lambda: head(nothing=head)), raised(lambda: sym.relu(sym.split(head, 2)))


def attributes_are_shared_by_all_who_hold_a_node():
    with mx.AttrScope(ctx_group="first", __note__="größe"):
        weight = sym.var("w", shape=(2, 0), dtype="float16", lr_mult=2, init=mx.init.One())
        net = sym.FullyConnected(sym.var("x"), weight, num_hidden=2, name="fc", wd_mult=0.5)
    before = copy.deepcopy(net)
    weight._set_attr(mirror_stage="True", __mood__="calm")
    yield net.attr_dict(), before.attr_dict(), net.list_attr(), net.attr("wd_mult"), net.attr("none")
    yield raised(lambda: sym.FullyConnected(weight, hidden=2)), raised(lambda: sym.FullyConnected(weight))


def shapes_and_dtypes_are_inferred():
    net = classifier()
    yield net.infer_shape(data=(2, 3, 8, 8))
    yield net.infer_shape_partial(), net.infer_shape_partial(data=(0, 3, 0, 0))[0][:3]
    yield raised(lambda: net.infer_shape(data=(2, 3, 8, 8), fc_weight=(5, 9))), raised(lambda: net.infer_shape(x=(1,)))
    for dtype in "float16", "float32", "float64":
        yield [[np.dtype(each).name for each in found] for found in net.infer_type(data=dtype)]
    cast = sym.FullyConnected(sym.cast(sym.var("x"), "float16"), num_hidden=2)
    yield [[each and np.dtype(each).name for each in found] for found in cast.infer_type_partial()]
    ahead = sym.var("a", shape=(0, 10)) + sym.var("b", dtype="int32", shape=(12, 0))
    yield ahead.infer_shape(), np.dtype(ahead.infer_type()[0][0]).name
    with mx.np_shape():
        yield sym.transpose(sym.var("x")).infer_shape_partial(x=(-1, 0, 3)), sym.sin(sym.var("x")).infer_shape_partial()


def an_executor_sees_later_writes():
    net = classifier()
    arguments, states = weights_of(net, data=(2, 3, 8, 8))
    arguments |= {"data": images(2), "softmax_label": mx.nd.zeros(2)}
    executor = net.bind(mx.cpu(), arguments, aux_states=states)
    (output,) = executor.outputs
    # The weights change seldom, then at each run, and then no more.
    for run in range(80):
        if run in (1, 40, 41, 42, 43):
            arguments["conv_weight"][run % 8] = noise(3, 3, 3)
            states["bn_moving_mean"] += 0.5
        arguments["data"][1] *= -1
        executor.forward()
        yield output


def an_executor_is_reshaped():
    net = classifier()
    executor = net.simple_bind(mx.cpu(), data=(4, 3, 8, 8))
    yield executor.arg_arrays, executor.grad_arrays, executor.aux_arrays
    executor.copy_params_from(*weights_of(net, data=(4, 3, 8, 8)))
    executor.arg_dict["data"][:] = images(4)
    smaller = executor.reshape(data=(2, 3, 8, 8), softmax_label=(2,))
    yield smaller.forward()
    larger = executor.reshape(allow_up_sizing=True, data=(5, 3, 9, 7), softmax_label=(5,))
    executor.arg_dict["fc_bias"][:] = noise(5)
    yield larger.forward(data=images(5, 9, 7))
    yield raised(lambda: executor.reshape(data=(5, 3, 8, 8))), raised(lambda: executor.reshape(data=(4, 1, 8, 8)))


def weights_come_as_shared_buffers():
    net = sym.FullyConnected(sym.var("x"), num_hidden=2, name="fc")
    buffers = {"fc_weight": noise(2, 3), "fc_bias": noise(2)}
    executor = net.simple_bind(mx.cpu(), {"x": "write"}, shared_buffer=buffers, x=(1, 3))
    yield sorted(buffers), executor.forward(x=noise(1, 3)), [each is None for each in executor.grad_arrays]
    yield (sym.var("a") * 2 + sym.var("b")).eval(mx.cpu(), a=noise(3), b=noise(3))
    yield sym.Group([sym.var("a"), sym.ones(2)]).eval(mx.cpu(), a=noise(3))
