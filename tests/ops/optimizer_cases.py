"""Cases of the optimizers' steps, whose rules are written again here in float64."""

import re

import numpy as np
from ops.cases import FLOATS, Case, sample

DEFAULTS = {"wd": 0, "wd_lh": 0, "rescale_grad": 1, "clip_gradient": np.inf, "clip_weights": np.inf, "eta": 1}
DEFAULTS |= {"momentum": 0, "beta1": 0.9, "beta2": 0.999, "rho": 0.95, "lamda1": 0.01, "beta": 1, "epsilon": 1e-8}
DEFAULTS |= {"lower_bound": 0, "upper_bound": np.inf, "bias_correction": True}
OWN_DEFAULTS = {
    "adagrad": {"epsilon": 1e-7},
    "group": {"epsilon": 1e-5},
    "alex": {"momentum": 0.9},
    "ftml": {"beta1": 0.6},
    "lamb": {"epsilon": 1e-6},
    "lans": {"epsilon": 1e-6},
}
RENAMED = {"gamma1": "rho", "gamma2": "momentum", "clip_grad": "clip_gradient"}


def settings(name, params):
    """All of a step's settings. But for the betas, they are rounded to float32."""
    own = [defaults for word, defaults in OWN_DEFAULTS.items() if word in name]
    given = {RENAMED.get(key, key): value for key, value in params.items()}
    merged = {key: value for each in (DEFAULTS, *own, given) for key, value in each.items()}
    return {key: value if key in ("beta1", "beta2") else float(np.float32(value)) for key, value in merged.items()}


def lamb_direction(p, weight, mean, var):
    biases = [1 - p[beta] ** p["t"] if p["bias_correction"] else 1 for beta in ("beta1", "beta2")]
    return mean / biases[0] / (np.sqrt(var / biases[1]) + p["epsilon"]) + p["wd"] * weight


def trusted(p, weight, direction):
    norm = np.clip(np.linalg.norm(weight), p["lower_bound"], p["upper_bound"])
    return p["lr"] * norm / np.linalg.norm(direction) * direction


def optimizer_step(name, weight, grad, states, params):
    """The new weight and states."""
    p = settings(name, params)
    weight, grad, *states = (array.astype("f8") for array in (weight, grad, *states))
    lr, epsilon, decay, is_old = p.get("lr"), p["epsilon"], p["wd"] * weight, "mxnet1" in name
    grad = grad / np.linalg.norm(grad) if "lans" in name else grad * p["rescale_grad"]
    clipped = np.clip(grad, -p["clip_gradient"], p["clip_gradient"])
    decays_first = (is_old and "nag" not in name) or "adabelief" in name
    g = np.clip(grad + decay, -p["clip_gradient"], p["clip_gradient"]) if decays_first else clipped + decay

    def moving(mean, beta, value):
        return p[beta] * mean + (1 - p[beta]) * value

    def root(value):
        return np.sqrt(value + epsilon) if is_old else np.sqrt(value) + epsilon

    def limited(new):
        return np.clip(new, -p["clip_weights"], p["clip_weights"])

    if "signsgd" in name:
        return [weight - lr * (decay + np.sign(grad))]
    if "sgd_update" in name:
        return [weight - lr * g]
    if "sgd_mom" in name or "nag" in name:
        speed = p["momentum"] * states[0] - lr * g
        step = p["momentum"] * speed - lr * g if "nag" in name else speed
        return [weight + step, speed - is_old * lr * p["wd"] * step]
    if "signum" in name:
        speed = moving(states[0], "momentum", -g)
        return [(1 - lr * p["wd_lh"]) * weight + lr * np.sign(speed), speed]
    if "adagrad" in name:
        history = states[0] + (np.mean(g**2, 1, keepdims=True) if "group" in name else g**2)
        return [weight - lr * g / root(history), history]
    if "alex" in name:
        mean, n = moving(states[is_old], "rho", g), moving(states[not is_old], "rho", g**2)
        delta = p["momentum"] * states[2] - lr * g / np.sqrt(n - mean**2 + epsilon)
        return [limited(weight + delta), *((n, mean) if is_old else (mean, n)), delta]
    if "rmsprop" in name:
        n = moving(states[0], "rho", g**2)
        return [limited(weight - lr * g / root(n)), n]
    if "ftrl" in name:
        n = states[1] + clipped**2
        z = states[0] + clipped - (np.sqrt(n) - np.sqrt(states[1])) * weight / lr
        return [-np.sign(z) * (abs(z) - p["lamda1"]).clip(0) / ((p["beta"] + np.sqrt(n)) / lr + p["wd"]), z, n]
    if "ftml" in name:
        v = moving(states[1], "beta2", g**2)
        d = (1 - p["beta1"] ** p["t"]) / lr * (np.sqrt(v / (1 - p["beta2"] ** p["t"])) + epsilon)
        z = moving(states[2], "beta1", g) - (d - p["beta1"] * states[0]) * weight
        return [-z / d, d, v, z]

    g = g if "adam_" in name or "adabelief" in name else clipped
    mean = moving(states[0], "beta1", g)
    var = (
        moving(states[1], "beta2", (g - mean) ** 2) + epsilon if "belief" in name else moving(states[1], "beta2", g**2)
    )
    if "ada" in name:
        return [weight - p["eta"] * (lr * mean / (np.sqrt(var) + epsilon) + ("adamw" in name) * decay), mean, var]
    direction = lamb_direction(p, weight, mean, var)
    if "phase1" in name:
        return [direction, mean, var]
    if "lamb" in name:
        return [weight - trusted(p, weight, direction), mean, var]
    plain = lamb_direction(p, weight, g * (1 - p["beta1"] ** p["t"]), var)
    step = p["beta1"] * trusted(p, weight, direction) + (1 - p["beta1"]) * trusted(p, weight, plain)
    return [weight - step, mean, var]


def with_float32_betas(name, params):
    """MXNet rounds the betas to float32 and we do not, so both are compared on betas that float32 holds."""
    has_betas = any(word in name for word in ("adam", "belief", "ftml", "lamb", "lans")) and "phase2" not in name
    betas = {key: settings(name, {})[key] for key in ("beta1", "beta2")} if has_betas else {}
    return params | {key: float(np.float32(params.get(key, default))) for key, default in betas.items()}


# The steps that can be lazy, each with its number of states and the settings of its own.
OPTIMIZERS = [
    ("sgd_update", 0, {}),
    ("sgd_mom_update", 1, {"momentum": 0.9}),
    ("adam_update", 2, {"beta1": 0.8, "epsilon": 0.01}),
    ("_sparse_adagrad_update", 1, {"epsilon": 0.01}),
]
OTHERS = [
    ("nag_mom_update", 1, {"momentum": 0.9}),
    ("_mxnet1_nag_mom_update", 1, {"momentum": 0.9}),
    ("signsgd_update", 0, {}),
    ("signum_update", 1, {"momentum": 0.7, "wd_lh": 0.1}),
    ("_mxnet1_adam_update", 2, {}),
    ("_adamw_update", 2, {"beta2": 0.9, "eta": 0.5}),
    ("_adabelief_update", 2, {"beta1": 0.8, "epsilon": 0.01, "eta": 0.5}),
    ("rmsprop_update", 1, {"rho": 0.8, "epsilon": 0.1, "clip_weights": 2}),
    ("_mxnet1_rmsprop_update", 1, {"gamma1": 0.8, "epsilon": 0.1, "clip_weights": 2}),
    ("rmspropalex_update", 3, {"rho": 0.8, "momentum": 0.5, "clip_weights": 2}),
    ("_mxnet1_rmspropalex_update", 3, {"gamma1": 0.8, "gamma2": 0.5, "clip_weights": 2}),
    ("ftrl_update", 2, {"lamda1": 0.5, "beta": 2}),
    ("ftml_update", 3, {"beta2": 0.9, "epsilon": 0.125}),
    ("_mxnet1_ftml_update", 3, {"beta2": 0.9, "epsilon": 0.125}),
    ("lamb_update_phase1", 2, {"beta2": 0.9, "bias_correction": False}),
    ("_multi_lamb_update", 2, {"beta2": 0.9, "lower_bound": 0.1, "upper_bound": 20}),
    ("_multi_lans_update", 2, {"beta2": 0.9, "upper_bound": 20}),
    ("_contrib_group_adagrad_update", 1, {"epsilon": 0.1}),
    ("_mxnet1_group_adagrad_update", 1, {"epsilon": 0.1}),
]
HAVE_MASTERS = ("sgd_update", "sgd_mom", "nag", "adamw", "belief", "lamb", "lans")


def calls(name, params):
    """The operators that take this step, each with its further inputs and its parameters."""
    rest = {key: value for key, value in params.items() if key not in ("lr", "wd")}
    lrs, wds = [params.get("lr")], [params.get("wd", 0)]
    if name.startswith("_multi"):
        yield name, [], {"learning_rates": lrs, "wds": wds, "step_count": (rest.pop("t"),), **rest}
    elif name.startswith("_ada"):
        factor = [np.float32([rest.pop("rescale_grad", 1)])]
        yield name, factor, {**rest, "lr": lrs[0], "wd": wds[0]}
        yield f"_multi{name}", factor, {"lrs": lrs, "wds": wds, "etas": [rest.pop("eta")], **rest}
    else:
        yield name, [], params
    if name.startswith("sgd"):
        yield f"multi_{name}", [], {"lrs": lrs, "wds": wds, **rest}
        yield f"preloaded_multi_{name}", [np.float32(lrs), np.float32(wds)], rest


def with_master(name):
    return re.sub("^(.*multi_|_mxnet1_|_|)", r"\1mp_", name)


def steps(dtype, name, count, params):
    weight, grad = sample(dtype, 3, 200), sample(dtype, 3, 200)
    states = [sample(dtype, 3, 1 if "group" in name else 200, positive=True) for _ in range(count)]
    if "alex" in name:
        states["mxnet1" in name] /= 8  # The mean's square stays below the mean of the squares.
    exact = optimizer_step(name, weight, grad, states, params)
    expected, *after = (x.astype(dtype) for x in exact)
    # These round a direction to the dtype on the way, or subtract numbers that are close.
    roundings = 10 if any(word in name for word in ("lamb", "lans", "ftml", "ftrl")) else 1
    for called, more, given in calls(name, params):
        yield Case(called, [weight, grad, *states, *more], expected, given, after, roundings)
        if dtype.name in ("float16", "bfloat16") and any(word in name for word in HAVE_MASTERS) and "sign" not in name:
            # The master differs from the weight by less than the weight's dtype can tell.
            master, wide = weight.astype("f4") * np.float32(1 + 2**-13), [state.astype("f4") for state in states]
            new, *rest = (x.astype("f4") for x in optimizer_step(name, master, grad, wide, params))
            result, kept = (new, master) if "phase1" in name else (new.astype(dtype), new)
            yield Case(with_master(called), [weight, grad, *wide, master, *more], result, given, [*rest, kept], 10)


def optimizers(dtype):
    for name, count, own in [*OPTIMIZERS, *OTHERS] if dtype in FLOATS else []:
        required = {"t": 3} if any(word in name for word in ("ftml", "lamb", "lans")) else {}
        required |= {"eta": 1} if name.startswith("_ada") else {"wd": 0} if "phase1" in name else {}
        for params in ({"lr": 0.1}, {"lr": 0.5, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 1, **own}):
            params = {**required, **params}
            params.pop("lr" if "phase1" in name else "wd" if "group" in name else "", None)
            if "ftml" in name and "clip_gradient" in params:
                params["clip_grad"] = params.pop("clip_gradient")
            yield from steps(dtype, name, count, params)
    yield from by_norms(dtype)


def by_norms(dtype):
    weight, g, norms = sample(dtype, 3, 5), sample(dtype, 3, 5), [np.array([norm], dtype) for norm in (6, 2)]
    for bounds, rate in [({}, 1.5), ({"lower_bound": 8}, 2), ({"upper_bound": 4}, 1)]:
        new, params = weight.astype("f8") - rate * g.astype("f8"), {"lr": 0.5, **bounds}
        yield Case("lamb_update_phase2", [weight, g, *norms], new.astype(dtype), params, norms)
        if dtype.itemsize == 2:
            master, *rest = (x.astype("f4") for x in (weight, g, *norms))
            after = [*rest[1:], new.astype("f4")]
            yield Case("mp_lamb_update_phase2", [weight, *rest, master], new.astype(dtype), params, after)
    yield Case("lamb_update_phase2", [weight, g, norms[0], 0 * norms[1]], weight - g, {"lr": 1}, [norms[0]])

    squares = np.float32([np.square(x.astype("f8")).sum() for x in (weight, g[0])])
    yield Case("multi_sum_sq", [weight, g[0]], squares / 4, {"num_arrays": 2, "scale": 0.5})
    if dtype == np.float32:
        lrs, weights, grads, wds = np.float32([[1, 2, 3], [4, 0, 9], [16, 1, 0], [0.5, 0.5, 0.5]])
        rates = np.float32([1 * 0.5 * 2 / (4 * 0.25 + 0.5 * 2 + 2), 2, 3])
        yield Case("multi_lars", [lrs, weights, grads, wds], rates, {"eta": 0.5, "eps": 2, "rescale_grad": 0.25})
