import warnings

import numpy as np
from mapped import mx
from networks import images, save_classifier, weights_of
from samples import noise

warnings.simplefilter("ignore")


def _outputs(module, *inputs, **options):
    module.forward(mx.io.DataBatch(list(inputs), **options), is_train=False)
    return module.get_outputs()


def a_checkpoint_runs_at_sizes_that_change():
    save_classifier()
    symbol, arguments, states = mx.model.load_checkpoint("net", 3)
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (2, 3, 8, 8))], for_training=False)
    module.set_params(arguments, states, allow_missing=True)
    for size in (8, 8), (12, 9), (5, 5):
        yield _outputs(module, images(2, *size))
    module.set_params(*weights_of(symbol, data=(2, 3, 8, 8)), allow_missing=True)
    yield _outputs(module, images(2))


def a_module_that_was_bound_for_training_predicts_and_scores():
    save_classifier()
    module = mx.mod.Module.load("net", 3)
    samples = mx.io.NDArrayIter(images(11), np.random.randint(0, 5, 11), batch_size=4)
    module.bind(samples.provide_data, samples.provide_label)
    yield module.predict(samples), [(name, float(value)) for name, value in module.score(samples, "acc")]
    for batch in 1, 7:
        yield _outputs(module, images(batch), label=[mx.nd.zeros(batch)])
    module.save_checkpoint("again", 0)
    yield mx.model.load_checkpoint("again", 0)[1:]


def a_graph_is_cut_and_extended():
    save_classifier()
    symbol, arguments, states = mx.model.load_checkpoint("net", 3)
    features = symbol.get_internals()["features_output"]
    extended = mx.sym.Group(
        [mx.sym.L2Normalization(features), mx.sym.FullyConnected(features, num_hidden=2, name="new")]
    )
    module = mx.mod.Module(extended, label_names=None)
    module.bind([("data", (1, 3, 8, 8))], for_training=False)
    module.set_params(arguments | {"new_weight": noise(2, 8), "new_bias": noise(2)}, states, allow_extra=True)
    for batch in 1, 6, 3:
        yield _outputs(module, images(batch))


def feed_forward_predicts():
    save_classifier()
    model = mx.model.FeedForward.load("net", 3, numpy_batch_size=4)
    for count, side in (9, 8), (1, 11):
        yield model.predict(images(count, side, side).asnumpy())


def buckets_share_their_weights():
    cell = mx.rnn.LSTMCell(6, prefix="cell_")

    def unrolled(length):
        cell.reset()
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=20, output_dim=4, name="words")
        return cell.unroll(length, words, merge_outputs=True)[0], ["data"], []

    module = mx.mod.BucketingModule(unrolled, default_bucket_key=5)
    module.bind([("data", (2, 5))], for_training=False)
    module.set_params(*weights_of(unrolled(5)[0], data=(2, 5)))
    for length in 5, 2, 3, 2:
        words = mx.nd.array(np.random.randint(0, 20, (2, length)))
        yield _outputs(module, words, bucket_key=length, provide_data=[mx.io.DataDesc("data", words.shape)])


def weights_are_bound_again_for_each_input():
    save_classifier()
    symbol, arguments, states = mx.model.load_checkpoint("net", 3)
    features = symbol.get_internals()["features_output"]
    others = weights_of(features, data=(1, 3, 8, 8))[0]
    executors = []
    for step, weights in enumerate([arguments] * 5 + [others, arguments, arguments, others]):
        if step == 3:
            for weight in weights.values():
                weight *= 2
        executors.append(features.bind(mx.cpu(), weights | {"data": images(1 + step % 2)}, aux_states=states))
        yield executors[-1].forward()
    yield [executor.forward() for executor in executors]


def a_metric_sums_in_float64():
    metric = mx.metric.MAE()
    for error in [2**24] + [1] * 9:
        metric.update([mx.nd.zeros(1)], [mx.nd.full(1, error)])
    yield int(metric.sum_metric), int(metric.global_sum_metric), metric.num_inst
