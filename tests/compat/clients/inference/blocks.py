import warnings

import numpy as np
from mapped import mx
from mxnet.gluon import SymbolBlock, model_zoo, nn, rnn
from mxnet.gluon.data import ArrayDataset, DataLoader
from mxnet.gluon.data.vision import transforms
from networks import images, initialized, save_classifier, within
from samples import noise, raised

warnings.simplefilter("ignore")


def the_zoo_loads_runs_and_is_exported():
    for name, side in ("resnet18_v2", 40), ("mobilenetv2_0.25", 48), ("squeezenet1.1", 224):
        initialized(model_zoo.vision.get_model(name, classes=7), images(1, side, side)).save_parameters("zoo.params")
        block, x = model_zoo.vision.get_model(name, classes=7), images(2, side, side)
        block.load_parameters("zoo.params")
        # The second call has constant weights.
        yield block(x), block(x), block(x[:1])
        block.hybridize(static_alloc=True)
        yield block(x), block(x[:1])
        block.export("zoo")
        yield SymbolBlock.imports("zoo-symbol.json", ["data"], "zoo-0000.params")(x)


def a_block_sees_its_new_parameters():
    for is_hybridized in False, True:
        block, x = nn.HybridSequential(), images(2)
        block.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.PReLU(), nn.Dropout(0.5), nn.Dense(3), nn.LayerNorm())
        initialized(block, x).hybridize(is_hybridized)
        for _ in range(3):
            yield block(x), block(x)
            block[0].weight.data()[1] = noise(3, 3, 3)
            block[4].weight.set_data(noise(3, 144) / 10)
        yield block[0].weight.grad(), raised(lambda block=block: block(images(1, 9, 9)))


def a_checkpoint_becomes_part_of_a_block():
    save_classifier()
    features = mx.sym.load("net-symbol.json").get_internals()["features_output"]
    block = nn.HybridSequential()
    block.add(SymbolBlock(features, mx.sym.var("data")), nn.Dense(2, weight_initializer=mx.init.One()))
    block[0].collect_params().load("net-0003.params", ignore_extra=True)
    block[1].initialize()
    yield block(images(3))
    block.hybridize()
    yield block(images(2))
    # The first of the internals is a variable.
    everything = nn.HybridSequential()
    everything.add(SymbolBlock(mx.sym.relu(mx.sym.var("data")).get_internals(), mx.sym.var("data")))
    everything.hybridize()
    yield everything(images(1))


def recurrent_layers_keep_their_states():
    for layer in rnn.LSTM(5, 2, bidirectional=True), rnn.GRU(5, layout="NTC"):
        x = noise(3, 3, 4)
        initialized(layer, x)
        for is_hybridized in False, True:
            layer.hybridize(is_hybridized)
            output, states = layer(x, layer.begin_state(3))
            yield output, states, layer(x, states), layer(x)
    cell = rnn.LSTMCell(4)
    initialized(cell, noise(2, 3), cell.begin_state(2))
    yield cell.unroll(5, noise(2, 5, 3), merge_outputs=True)


def operators_take_their_parameters_by_position_and_write_to_out():
    x, out = noise(2, 4), mx.nd.zeros((2, 4))
    yield mx.nd.LayerNorm(x, noise(4), noise(4), -1, 0.5), mx.nd.Activation(x, "tanh", out=out), out
    yield mx.nd.Activation(x, "relu", out=x), x, mx.nd.zeros_like(x, dtype="float32")
    yield mx.nd.FullyConnected(x, noise(3, 4), None, np.int64(3), True), mx.nd.moments(x, axes=(np.int64(1),))
    yield mx.nd.pad(images(1), mode="edge", pad_width=tuple(np.array([0, 0, 0, 0, 1, 2, 0, 3])))
    yield raised(lambda: mx.nd.Activation(x, "tanh", out=mx.nd.zeros(3))), raised(lambda: mx.nd.Convolution(x))


def images_are_transformed_in_workers():
    steps = [transforms.Resize(20, keep_ratio=True), transforms.CenterCrop(16), transforms.ToTensor()]
    photos = [mx.nd.array(np.random.randint(0, 256, (30 + row, 41 - row, 3)), dtype="uint8") for row in range(4)]
    for last in [], [transforms.Resize((9, 7))]:
        transform = transforms.Compose([*steps[:2], *last, steps[2], transforms.Normalize((0.5, 0.4, 0.3), 0.5)])
        for workers in 0, 2:
            for batch in DataLoader(ArrayDataset(photos).transform(transform), 2, num_workers=workers, pin_memory=True):
                yield within(4.1 / 255, batch)
