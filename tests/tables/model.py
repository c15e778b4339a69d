"""A table in plain float64 NumPy, and random batches to compare ours with it."""

from collections import defaultdict
from dataclasses import dataclass

import mxbridge as mx
import numpy as np

DECAYED = {"learning_rate": 0.05, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 1.5}
OPTIMIZERS = [
    ("sgd", {}),
    ("sgd", {"momentum": 0.9, **DECAYED}),
    ("adam", {"epsilon": 1e-3, **DECAYED}),
    ("adamw", {"beta1": 0.8, "epsilon": 1e-3, **DECAYED}),
    ("adagrad", {"epsilon": 1e-3, **DECAYED}),
    ("rowwise_adagrad", {"epsilon": 1e-3, **DECAYED}),
]
PADDING = 7
IDS = np.array([0, 1, -1, PADDING, 2**63 - 1, -(2**63), *(np.arange(1, 60) << 40)])


@dataclass
class Batch:
    bags: list
    pooling: str | None
    weights: list | None
    gradient: np.ndarray

    @classmethod
    def random(cls, seed, dim, most_bags=9):
        random = np.random.default_rng(seed)
        pooling, is_weighted = [(None, False), ("sum", False), ("sum", True), ("mean", False)][random.integers(4)]
        lengths = random.integers(*((0, 6) if pooling else (1, 2)), random.integers(most_bags + 1))
        bags = [IDS[random.integers(random.choice([6, len(IDS)]), size=length)] for length in lengths]
        weights = [random.normal(size=length).astype("float32") for length in lengths] if is_weighted else None
        return cls(bags, pooling, weights, random.normal(size=(len(bags), dim)).astype("float32"))

    def forward(self, table):
        ids, offsets = np.concatenate([IDS[:0], *self.bags]), np.cumsum([0, *map(len, self.bags)])[:-1]
        weights = None if self.weights is None else np.concatenate([np.zeros(0), *self.weights])
        return table.forward(ids, offsets if self.pooling else None, pooling=self.pooling, weights=weights)

    def terms(self):
        """Each id with its bag's number and its factor."""
        for number, bag in enumerate(self.bags):
            for item, key in enumerate(bag.tolist()):
                if key != PADDING or not self.pooling:
                    share = 1 / (bag != PADDING).sum() if self.pooling == "mean" else 1
                    yield key, number, share if self.weights is None else self.weights[number][item]


class Model:
    def __init__(self, dim, optimizer, settings):
        untrained = mx.Table(dim, seed=3, padding_id=PADDING, optimizer=optimizer, **settings)
        self.rows = dict(zip(IDS.tolist(), untrained.lookup(IDS).asnumpy().astype("float64"), strict=True))
        self.optimizer, self.settings, self.steps = optimizer, untrained.settings, 0
        self.first, self.second, self.touched = defaultdict(float), defaultdict(float), set()

    def lookup(self, batch):
        result = np.zeros(batch.gradient.shape)
        for key, bag, factor in batch.terms():
            result[bag] += factor * self.rows[key]
        return result

    def update(self, batches):
        gradients = defaultdict(float)
        for batch in batches:
            for key, bag, factor in batch.terms():
                gradients[key] += factor * batch.gradient[bag].astype("float64")
        gradients.pop(PADDING, None)
        self.steps += 1
        self.touched |= gradients.keys()
        for key, gradient in gradients.items():
            self.rows[key] = self.rows[key] - self.change(key, gradient, **self.settings)

    def change(self, key, gradient, learning_rate, wd, rescale_grad, clip_gradient, lazy_update, **own):
        bound, decay = np.inf if clip_gradient < 0 else clip_gradient, wd * self.rows[key]
        gradient = np.clip(rescale_grad * gradient, -bound, bound) + (0 if self.optimizer == "adamw" else decay)
        if self.optimizer == "sgd":
            self.first[key] = own["momentum"] * self.first[key] + learning_rate * gradient
            return self.first[key]
        if "adagrad" in self.optimizer:
            self.second[key] += gradient**2 if self.optimizer == "adagrad" else np.mean(gradient**2)
            return learning_rate * gradient / (np.sqrt(self.second[key]) + own["epsilon"])
        self.first[key] += (1 - own["beta1"]) * (gradient - self.first[key])
        self.second[key] += (1 - own["beta2"]) * (gradient**2 - self.second[key])
        correction = np.sqrt(1 - own["beta2"] ** self.steps) / (1 - own["beta1"] ** self.steps)
        direction = correction * self.first[key] / (np.sqrt(self.second[key]) + own["epsilon"])
        return learning_rate * (direction + (decay if self.optimizer == "adamw" else 0))


def new_table(dim, optimizer, settings, **options):
    return mx.Table(dim, seed=3, padding_id=PADDING, optimizer=optimizer, **settings, **options)


def batches_of(step, rank, dim):
    """One to three look-ups. In some steps one rank has no ids."""
    most_bags = 0 if step % 5 == rank + 1 else 9
    return [Batch.random([step, rank, use], dim, most_bags) for use in range(1 + step % 3)]


def train(table, steps, model=None):
    for step in steps:
        batches = batches_of(step, table.rank, table.dim)
        results, lookups = zip(*(batch.forward(table) for batch in batches), strict=True)
        order = -1 if table.rank % 2 else 1
        table.update(lookups[::order], [batch.gradient for batch in batches][::order])
        if model:
            for result, batch in zip(results, batches, strict=True):
                np.testing.assert_allclose(result.asnumpy(), model.lookup(batch), rtol=1e-4, atol=1e-4)
            model.update([batch for rank in range(table.num_workers) for batch in batches_of(step, rank, table.dim)])


def check_against_the_model(dim, optimizer, settings, **options):
    table, model = new_table(dim, optimizer, settings, **options), Model(dim, optimizer, settings)
    train(table, range(12), model)
    np.testing.assert_allclose(table.lookup(IDS).asnumpy(), list(model.rows.values()), rtol=1e-4, atol=1e-4)
    assert table.state_dict()["ids"].tolist() == sorted(model.touched) and table.steps == 12


def contents(table):
    return {name: (array.shape, array.tobytes()) for name, array in table.state_dict().items()}
