"""Seeded training runs that change settings, replace values and resume, checked against a model in NumPy."""

import tempfile
from pathlib import Path

import mxbridge as mx
import numpy as np

SHAPE = (9, 4)
SHARED = {"wd": 0, "rescale_grad": 1, "clip_gradient": np.inf, "lazy_update": True}
DEFAULTS = {
    "sgd": SHARED | {"learning_rate": 0.1, "momentum": 0},
    "adam": SHARED | {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
    "adagrad": SHARED | {"learning_rate": 0.01, "epsilon": 1e-6},
}
CHOICES = {
    "wd": [0.01],
    "rescale_grad": [0.5],
    "clip_gradient": [0.75],
    "lazy_update": [False],
    "learning_rate": [0.0001, 0.02],
    "momentum": [0.5, 0.9],
    "beta1": [0.5],
    "beta2": [0.99999],
    "epsilon": [0.01],
}
# The greatest error of a rounding to the dtype, relative to the value.
ROUNDING = {"float32": 0, "float16": 2**-11, "bfloat16": 2**-8}


class Training:
    """The model's weight is in float64, and is never rounded to the key's dtype."""

    def __init__(self, seed, contexts):
        self.rng, self.contexts = np.random.default_rng(seed), contexts
        self.dtype, self.stype = self.pick(list(ROUNDING)), self.pick(["default", "row_sparse"])
        self.weight, self.name, self.rule = self.eighths(), None, None
        self.store = mx.kv.create(self.pick(["local", "device"]))
        self.store.init(0, self.array(self.weight, self.stype))
        self.set_optimizer()

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def eighths(self):
        """Numbers that every dtype holds, and so do their sums."""
        return self.rng.integers(1, 12, SHAPE) * self.rng.choice([-1, 1], SHAPE) / 8

    def array(self, values, stype="default"):
        return mx.array(values).astype(self.dtype).tostype(stype).copyto(self.pick(self.contexts))

    def set_optimizer(self):
        name = self.pick([*DEFAULTS, *[self.name] * 6] if self.name else list(DEFAULTS))
        defaults = DEFAULTS[name]
        given = {key: self.pick([None, *CHOICES[key]]) for key in defaults if self.rng.random() < 0.4}
        self.store.set_optimizer(name, **given)
        kept = self.settings if name == self.name else defaults
        self.name, self.settings = name, kept | {k: defaults[k] if v is None else v for k, v in given.items()}

    def push(self):
        stype, has_row = self.pick(["default", "row_sparse"]), self.rng.random((SHAPE[0], 1)) < 0.6
        terms = [self.eighths() * has_row for _ in range(self.pick([1, 2]))]
        self.store.push(0, [self.array(term, stype) for term in terms])
        self.step(sum(terms), has_row[:, 0] if stype == "row_sparse" and self.settings["lazy_update"] else ...)

    def step(self, gradient, rows):
        given, rule = self.settings, (self.name, bool(self.settings.get("momentum")))
        if rule != self.rule:
            self.rule, self.steps, self.states = rule, 0, np.zeros((2, *SHAPE))
        self.steps += 1
        rate, bound, (first, second) = given["learning_rate"], given["clip_gradient"], self.states.copy()
        gradient = np.clip(gradient * given["rescale_grad"], -bound, bound) + given["wd"] * self.weight
        if self.name == "sgd":
            first = change = given["momentum"] * first - rate * gradient
        elif self.name == "adam":
            beta1, beta2 = given["beta1"], given["beta2"]
            first, second = beta1 * first + (1 - beta1) * gradient, beta2 * second + (1 - beta2) * gradient**2
            rate *= np.sqrt(1 - beta2**self.steps) / (1 - beta1**self.steps)
            change = -rate * first / (np.sqrt(second) + given["epsilon"])
        else:
            first = first + gradient**2
            change = -rate * gradient / (np.sqrt(first) + given["epsilon"])
        self.states[0][rows], self.states[1][rows] = first[rows], second[rows]
        self.weight[rows] += change[rows]

    def pull(self):
        out = self.array(self.eighths(), self.pick(["default", "row_sparse", "csr"]))
        self.store.pull(0, out)
        found = out.astype("float64").asnumpy()
        np.testing.assert_allclose(found, self.weight, rtol=ROUNDING[self.dtype] + 1e-5, atol=1e-5)
        return found

    def replace(self):
        # An element that got the value which it had would keep its master.
        self.weight = np.where((new := self.eighths()) == self.pull(), -new, new)
        self.store.set_updater(self.pick([None, lambda key, pushed, stored: pushed.copyto(stored)]))
        self.store.push(0, self.array(self.weight, self.stype))
        self.store.set_optimizer(self.name)

    def resume(self):
        old, value = self.store, self.array(self.pull(), self.stype)
        self.store = mx.kv.create(old.type)
        self.store.init(0, value)
        self.store.set_optimizer(self.name, **{k: None if v == np.inf else v for k, v in self.settings.items()})
        with tempfile.TemporaryDirectory() as folder:
            old.save_optimizer_states(Path(folder, "state.params"))
            self.store.load_optimizer_states(Path(folder, "state.params"))
        # The file has no state that another rule left.
        if self.rule != (self.name, bool(self.settings.get("momentum"))):
            self.rule = None

    def run(self, steps=30):
        for _ in range(steps):
            self.pick(
                [*[self.push] * 6, self.set_optimizer, self.set_optimizer, self.pull, self.replace, self.resume]
            )()
        self.pull()
