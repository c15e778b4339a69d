"""MXNet's optimizer steps. Each returns the new weight; pass `out=weight` to update it in place.

The gradient is multiplied by `rescale_grad`, limited to `clip_gradient` unless that is negative, and gets
`wd * weight` added. With `lazy_update`, a row-sparse gradient changes only the rows that it has.
"""

from __future__ import annotations

from mxbridge._native import invoke

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from mxbridge._ndarray import NDArray

__all__ = [
    "adagrad_update",
    "adam_update",
    "multi_sgd_mom_update",
    "multi_sgd_update",
    "sgd_mom_update",
    "sgd_update",
]


def sgd_update(
    weight: NDArray,
    grad: NDArray,
    lr: float,
    wd: float = 0,
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    lazy_update: bool = True,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A step of gradient descent."""
    return invoke(
        "sgd_update",
        weight,
        grad,
        lr=lr,
        wd=wd,
        rescale_grad=rescale_grad,
        clip_gradient=clip_gradient,
        lazy_update=lazy_update,
        out=out,
    )


def sgd_mom_update(
    weight: NDArray,
    grad: NDArray,
    mom: NDArray,
    lr: float,
    momentum: float = 0,
    wd: float = 0,
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    lazy_update: bool = True,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A step of gradient descent with momentum. It updates `mom`."""
    return invoke(
        "sgd_mom_update",
        weight,
        grad,
        mom,
        lr=lr,
        momentum=momentum,
        wd=wd,
        rescale_grad=rescale_grad,
        clip_gradient=clip_gradient,
        lazy_update=lazy_update,
        out=out,
    )


def adam_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    lazy_update: bool = True,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A step of Adam. It updates `mean` and `var`. The caller folds the bias correction into `lr`."""
    return invoke(
        "adam_update",
        weight,
        grad,
        mean,
        var,
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        epsilon=epsilon,
        wd=wd,
        rescale_grad=rescale_grad,
        clip_gradient=clip_gradient,
        lazy_update=lazy_update,
        out=out,
    )


def adagrad_update(
    weight: NDArray,
    grad: NDArray,
    history: NDArray,
    lr: float,
    epsilon: float = 1e-7,
    wd: float = 0,
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A step of AdaGrad. It updates `history`."""
    return invoke(
        "_sparse_adagrad_update",
        weight,
        grad,
        history,
        lr=lr,
        epsilon=epsilon,
        wd=wd,
        rescale_grad=rescale_grad,
        clip_gradient=clip_gradient,
        out=out,
    )


def multi_sgd_update(
    *data: NDArray,
    lrs: Sequence[float],
    wds: Sequence[float],
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    out: Sequence[NDArray] | None = None,
) -> list[NDArray]:
    """`sgd_update` for several weights. `data` holds each weight, followed by its gradient."""
    return _several("multi_sgd_update", data, lrs, wds, out, rescale_grad=rescale_grad, clip_gradient=clip_gradient)


def multi_sgd_mom_update(
    *data: NDArray,
    lrs: Sequence[float],
    wds: Sequence[float],
    momentum: float = 0,
    rescale_grad: float = 1,
    clip_gradient: float = -1,
    out: Sequence[NDArray] | None = None,
) -> list[NDArray]:
    """`sgd_mom_update` for several weights. `data` holds each weight, its gradient and its `mom`."""
    return _several(
        "multi_sgd_mom_update",
        data,
        lrs,
        wds,
        out,
        momentum=momentum,
        rescale_grad=rescale_grad,
        clip_gradient=clip_gradient,
    )


def _several(
    name: str,
    data: Sequence[NDArray],
    lrs: Sequence[float],
    wds: Sequence[float],
    out: Sequence[NDArray] | None,
    **parameters: float,
) -> list[NDArray]:
    weights = invoke(name, *data, lrs=list(lrs), wds=list(wds), num_weights=len(lrs), out=out, **parameters)
    return list(weights) if isinstance(weights, list | tuple) else [weights]
