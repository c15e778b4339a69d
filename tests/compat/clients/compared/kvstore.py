import itertools

from mapped import MAJOR, mx
from samples import legacy_shapes, noise, raised, rows

nd = mx.nd
SHAPE = (6, 3)


def _pulled(store, key):
    out = nd.empty(SHAPE)
    store.pull(key, out=out, ignore_sparse=False)
    return out


def _pulled_rows(store, key, ids):
    out = nd.sparse.zeros("row_sparse", SHAPE)
    store.row_sparse_pull(key, out=out, row_ids=nd.array(ids))
    return out


def pushes_are_summed():
    for kind, keys in itertools.product(["local", "device"], [[3, 5], ["a", "b"]]):
        store = mx.kv.create(kind)
        store.init(keys, [noise(*SHAPE), noise(*SHAPE)])
        yield store.type, store.rank, store.num_workers, _pulled(store, keys[0])
        store.push(keys, [[noise(*SHAPE).copyto(mx.cpu(i)) for i in range(3)] for _ in keys])
        outs = [[nd.empty(SHAPE, mx.cpu(i)) for i in range(2)] for _ in keys]
        store.pull(keys, out=outs)
        yield outs


def broadcast_and_pushpull():
    store, outs = mx.kv.create(), [nd.empty(SHAPE), nd.empty(SHAPE)]
    store.broadcast("w", noise(*SHAPE), out=outs)
    yield outs
    store.pushpull("w", [noise(*SHAPE), noise(*SHAPE)], out=outs)
    yield outs
    store.pushpull("w", outs)
    yield outs


def rows_are_pulled_by_id():
    store = mx.kv.create()
    store.init("e", rows([0, 2, 3], SHAPE))
    yield _pulled_rows(store, "e", [3, 0, 3, 5]), _pulled_rows(store, "e", [[2], [1]])
    store.push("e", [rows([1, 2], SHAPE), rows([2, 5], SHAPE)])
    yield _pulled_rows(store, "e", range(6)), _pulled(store, "e")


def an_updater_gets_the_key_and_both_arrays():
    for key in [7, "seven"]:
        store, seen = mx.kv.create(), []

        def update(key, pushed, stored, seen=seen):
            seen.append((key, pushed.asnumpy()))
            stored += pushed * 2

        store.init(key, noise(*SHAPE))
        store._set_updater(update)
        store.push(key, [noise(*SHAPE), noise(*SHAPE)])
        yield _pulled(store, key), seen


def _trained(optimizer, weight, gradient):
    store = mx.kv.create()
    store.init(0, weight)
    store.set_optimizer(optimizer)
    for ids in [[0, 2], [2, 5], [], [1, 2]]:
        store.push(0, [gradient(ids), gradient(ids[:1])])
    yield _pulled(store, 0)
    with legacy_shapes():
        store.save_optimizer_states("states")
        store.load_optimizer_states("states")
    store.push(0, gradient([4]))
    yield _pulled(store, 0)


def _each_way(name, variants):
    """Dense and row-sparse, with each variant of the options, plain and with every common option."""
    common = {"wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.75}
    for variant, extra, is_sparse in itertools.product(variants, [{}, common], [False, True]):
        options = {"learning_rate": 0.1, **variant, **extra}
        if name == "adagrad" and is_sparse:
            options["wd"] = 0
        if MAJOR == 2 and name != "adagrad":
            options.setdefault("lazy_update", is_sparse)
        weight = rows(range(6), SHAPE) if is_sparse else noise(*SHAPE)
        gradient = (lambda ids: rows(ids, SHAPE)) if is_sparse else (lambda _: noise(*SHAPE))
        yield options, is_sparse, list(_trained(mx.optimizer.create(name, **options), weight, gradient))


def sgd():
    yield from _each_way("sgd", [{}, {"momentum": 0.9}, {"momentum": 0.9, "lazy_update": False}])


def adam():
    yield from _each_way("adam", [{}, {"beta1": 0.5, "epsilon": 0.01}, {"lazy_update": False}])


def adagrad():
    yield from _each_way("adagrad", [{}, {"eps" if MAJOR == 1 else "epsilon": 0.5}])


def update_operators_write_to_any_output():
    weight, mean, variance, history = noise(*SHAPE), noise(*SHAPE), abs(noise(*SHAPE)), abs(noise(*SHAPE))
    options = {"lr": 0.1, "wd": 0.5, "clip_gradient": 1}
    yield nd.adam_update(weight, noise(*SHAPE), mean, variance, **options), weight, mean, variance
    nd.adam_update(weight, rows([1, 3], SHAPE), mean, variance, out=weight, **options)
    yield weight, mean, variance
    nd.sparse.adagrad_update(weight, rows([0, 3], SHAPE), history, lr=0.1, epsilon=0.5, out=weight)
    yield weight, history
    nd.sparse.adam_update(weight, rows([0, 4], SHAPE), mean, variance, out=weight, **options)
    yield weight, mean, variance
    weights = [noise(2), noise(3)]
    arrays = [weights[0], noise(2), weights[1], noise(3)]
    yield nd.multi_sgd_update(*arrays, lrs=(0.1, 0.2), wds=(0, 0.5), num_weights=2, out=weights)


def mistakes_raise_the_same_types():
    store = mx.kv.create()
    store.init(1, noise(*SHAPE))
    yield raised(lambda: store.init(1, noise(*SHAPE)))
    yield raised(lambda: store.init("one", noise(*SHAPE)))
    yield raised(lambda: _pulled_rows(store, 1, [0]))
    yield raised(lambda: _pulled(store, 2))
    if MAJOR == 1:
        weight, history = noise(*SHAPE), abs(noise(*SHAPE))
        yield raised(lambda: nd.sparse.adagrad_update(weight, noise(*SHAPE), history, lr=0.1, out=weight))
        yield raised(lambda: nd.sparse.adagrad_update(weight, rows([0], SHAPE), history, lr=0.1, wd=1, out=weight))
