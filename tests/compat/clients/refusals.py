"""What mxbridge leaves out raises an error that says so. Nothing returns a placeholder's result."""

import inspect
import sys
from pathlib import Path

from mapped import MAJOR, mx
from samples import counting, error_of, legacy_shapes, raised

x = counting(2, 2)


def check_refused(action, words):
    error = error_of(action)
    assert type(error) is NotImplementedError and f"mxbridge has no {words}" in str(error), repr(error)


def record():
    with mx.autograd.record():
        pass


# These operators are for training, which mxbridge will not run, so that a new operator needs no edit here.
check_refused(lambda: mx.nd.CTCLoss(x, x, None, None, False, False), "operator CTCLoss")
check_refused(lambda: mx.nd.softmax_cross_entropy(data=x, label=x), "operator softmax_cross_entropy")
check_refused(lambda: mx.sym.CTCLoss(mx.sym.Variable("x")), "operator CTCLoss")
check_refused(lambda: mx.nd.Custom(x, op_type="empty_like_fallback"), "operator Custom")
check_refused(record, "autograd")
x.attach_grad()
check_refused(x.backward, "autograd")
check_refused(lambda: mx.io.MNISTIter(image="x", batch_size=1), "MNISTIter")
store = mx.kv.create("device")
check_refused(lambda: store.set_gradient_compression({"type": "2bit"}), "gradient compression")
assert "nccl" in str(error_of(lambda: mx.kv.create("nccl")))
with mx.np_shape():
    square = mx.np.array([[1]])
    check_refused(lambda: mx.np.linalg.inv(square), "packed function _npi.inv" if MAJOR == 2 else "operator _npi_inv")
    if MAJOR == 2:
        check_refused(lambda: mx.np.random.normal(square), "packed function _npi.normal for such arguments")

# MXNet's reshape operator drops elements silently, so there is no exception of MXNet's to match.
with legacy_shapes():
    assert raised(lambda: mx.nd.reshape(x, (3,))) == "MXNetError"

assert x.grad is None and not mx.autograd.is_recording()
with mx.autograd.pause(train_mode=True):
    assert mx.autograd.is_training() and (x + 1).sum().asscalar() == 10
assert not mx.autograd.is_training()

# Each of the wheel's placeholders was replaced, except gs_retain, which also stays on MXNet's own library.
modules = [module for name, module in sys.modules.items() if name.startswith("mxnet") and ".gen_" not in name]
placeholders = {
    name
    for module in modules
    for name, value in vars(module).items()
    if inspect.isfunction(value) and Path(value.__code__.co_filename).name.startswith("gen_")
}
assert placeholders == {"gs_retain"}, placeholders

features = mx.runtime.Features()
assert features.is_enabled("INT64_TENSOR_SIZE") and not features.is_enabled("TVM_OP")
assert not features.is_enabled("MKLDNN" if MAJOR == 1 else "ONEDNN")
