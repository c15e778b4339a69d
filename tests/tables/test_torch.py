"""`mxbridge.torch`, against PyTorch's own modules and optimizers."""

import copy
import gc
import io
import signal
import sys

import mxbridge as mx
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

from mxbridge.torch import Embedding, EmbeddingBag  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

ALL = torch.arange(20)
MATRIX = torch.randn(20, 6, generator=torch.Generator().manual_seed(0))


def rows_of(module):
    return torch.from_dlpack(module.table.lookup(ALL))


def train_both(ours, theirs, optimizer, arguments):
    torch.manual_seed(0)
    for _ in range(5):
        given = arguments()
        results = ours(*given), theirs(*given)
        assert_close(*results)
        target = torch.randn(results[0].shape)
        optimizer.zero_grad()
        for result in results:
            (result.relu_() - target).square().sum().backward()
        optimizer.step()
        assert_close(rows_of(ours), theirs.weight)


@pytest.mark.parametrize(
    ("name", "settings", "peer", "its_settings"),
    [
        ("sgd", {}, "SGD", {}),
        ("adagrad", {"epsilon": 1e-3}, "Adagrad", {"eps": 1e-3}),
        ("adam", {}, "SparseAdam", {}),
    ],
)
@pytest.mark.parametrize("padding_idx", [None, 3, -1])
def test_an_embedding_trains_as_pytorchs_sparse_one(name, settings, peer, its_settings, padding_idx):
    ours = Embedding.from_pretrained(MATRIX, padding_idx=padding_idx, optimizer=name, learning_rate=0.05, **settings)
    theirs = torch.nn.Embedding.from_pretrained(MATRIX.clone(), False, padding_idx, sparse=True)
    optimizer = getattr(torch.optim, peer)(theirs.parameters(), lr=0.05, **its_settings)
    train_both(ours, theirs, optimizer, lambda: [torch.randint(20, (3, 4, 2)).transpose(0, 2)])


def test_adamw_is_pytorchs_where_every_row_is_used():
    ours = Embedding.from_pretrained(MATRIX, optimizer="adamw", learning_rate=0.05, wd=0.3, epsilon=1e-30)
    theirs = torch.nn.Embedding.from_pretrained(MATRIX.clone(), False)
    train_both(ours, theirs, torch.optim.AdamW(theirs.parameters(), 0.05, eps=1e-30, weight_decay=0.3), lambda: [ALL])


FORMS = {
    "rows": lambda: [torch.randint(20, (7, 3))],
    "offsets": lambda: [torch.randint(20, (12,)), torch.tensor([0, 0, 5, 6, 12])],
    "int32": lambda: [torch.randint(20, (12,)).int(), torch.tensor([0, 4, 12]).int()],
    "no ids": lambda: [ALL[:0], torch.tensor([0, 0])],
    "nested": lambda: [torch.nested.nested_tensor([ALL[2:6], ALL[:0], ALL[3:4]], layout=torch.jagged)],
}


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"padding_idx": 3, "include_last_offset": True}], ids=["plain", "options"])
def test_a_bag_takes_each_of_pytorchs_forms(mode, form, options):
    ours = EmbeddingBag.from_pretrained(MATRIX, mode=mode, learning_rate=0.05, **options)
    theirs = torch.nn.EmbeddingBag.from_pretrained(MATRIX.clone(), False, mode=mode, **options)
    train_both(ours, theirs, torch.optim.SGD(theirs.parameters(), 0.05), FORMS[form])


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("form", ["rows", "offsets"])
def test_weights_scale_rows_and_get_their_gradient(needs_gradient, form):
    torch.manual_seed(0)
    ours = EmbeddingBag.from_pretrained(MATRIX, mode="sum", padding_idx=3, learning_rate=1)
    theirs = torch.nn.EmbeddingBag.from_pretrained(MATRIX.clone(), False, mode="sum", padding_idx=3)
    given = FORMS[form]()
    given[0].view(-1)[1] = 3
    weights = [(given[0] / 9).requires_grad_(needs_gradient) for _ in range(2)]
    for module, factors in zip([ours, theirs], weights, strict=True):
        module(*given, per_sample_weights=factors).square().sum().backward()
    assert_close(rows_of(ours), theirs.weight - theirs.weight.grad)
    assert_close(weights[0].grad, weights[1].grad)


@pytest.mark.parametrize("way", ["plainly", "checkpoint", "reentrant", "compiled"])
def test_a_module_that_is_used_twice_is_updated_once_after_all_of_backward(way):
    ours = Embedding.from_pretrained(MATRIX, optimizer="adam", learning_rate=0.1)
    theirs = torch.nn.Embedding.from_pretrained(MATRIX.clone(), False, sparse=True)
    for module in ours, theirs:

        def layer(x, module=module):
            return (x * module(ALL[2:6])).tanh()

        if way == "compiled" and module is ours:
            layer = torch.compile(layer, backend="eager")
        x = module(ALL[:4])
        for _ in range(2):
            x = (
                checkpoint(layer, x, use_reentrant=way == "reentrant")
                if way in ("checkpoint", "reentrant")
                else layer(x)
            )
        x.sum().backward()
    torch.optim.SparseAdam(theirs.parameters(), 0.1).step()
    assert_close(rows_of(ours), theirs.weight)
    assert ours.table.steps == 1


def test_nothing_but_a_whole_backward_pass_in_training_changes_the_table():
    module, scale = Embedding(None, 6), torch.ones(1, requires_grad=True)
    model, before = torch.nn.Sequential(module), rows_of(module)
    module(ALL)
    with torch.no_grad():
        assert not module(ALL).requires_grad
    with torch.inference_mode():
        assert torch.equal(module(ALL), before)
    for turn in model.train, model.requires_grad_:
        turn(False)
        (module(ALL) * scale).sum().backward()
        turn(True)
    torch.autograd.grad((module(ALL) * scale).sum(), [scale, *model.parameters()])
    (module(ALL) * scale).sum().backward(inputs=[scale])
    earlier = scale * 1
    earlier.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (module(ALL) * earlier).sum().backward()
    assert (module.table.steps, module.table.num_rows) == (0, 0)
    module(ALL[:1]).sum().backward()
    assert module.table.num_rows == 1
    assert_close(rows_of(module)[0], before[0] - 0.1)


def test_from_pretrained_is_frozen_unless_it_is_told_how_to_train():
    def trains(**arguments):
        return Embedding.from_pretrained(MATRIX, **arguments)(ALL).requires_grad

    assert trains(freeze=False) and trains(optimizer="sgd") and trains(learning_rate=1)
    assert not (trains() or trains(padding_idx=0) or trains(optimizer="sgd", freeze=True))


def test_the_learning_rate_changes_and_results_follow_the_modules_dtype():
    module = Embedding(None, 1, init_std=0, learning_rate=1, rescale_grad=2).double()
    for rate in 1, 0.25:
        module.learning_rate = rate
        module(torch.tensor(-(2**63))).sum().backward()
    assert_close(module(torch.tensor(-(2**63))), torch.tensor([-2.5], dtype=torch.float64))
    assert module.learning_rate == 0.25


def test_a_state_dict_resumes_a_run_and_so_do_copies():
    def new(**arguments):
        return torch.nn.Sequential(EmbeddingBag(None, 6, **arguments), torch.nn.Linear(6, 1))

    def through_a_file(value, **options):
        torch.save(value, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), **options)

    model, resumed = new(optimizer="adam", seed=4), new()
    model(ALL.view(4, 5)[:2] << 50).sum().backward()
    resumed.load_state_dict(through_a_file(model.state_dict()))
    copies = [resumed, copy.deepcopy(model), through_a_file(model, weights_only=False)]
    for each in [model, *copies]:
        each(ALL.view(4, 5)[1:] << 50).sum().backward()
    for each in copies:
        assert_close(each.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_pytorchs_state_dict_loads_and_one_that_does_not_fit_is_refused():
    module = Embedding(20, 6)
    module.load_state_dict(torch.nn.Embedding.from_pretrained(MATRIX).state_dict())
    for words, state in [
        (r"shape is \(19, 6\)", {"weight": MATRIX[1:]}),
        ("rows have 5 elements", Embedding(20, 5).state_dict()),
        ('Missing key.*"weight"', {}),
        ('Missing key.*"state"', {"ids": ALL, "weight": 0 * MATRIX}),
        ('Unexpected key.*"bias"', {"weight": MATRIX, "bias": ALL}),
    ]:
        with pytest.raises(RuntimeError, match=words):
            module.load_state_dict(state)
        assert torch.equal(module.state_dict()["weight"], MATRIX)


def test_misuse_is_named():
    bag, last = EmbeddingBag(20, 6), EmbeddingBag(20, 6, include_last_offset=True)
    for kind, words, call in [
        (IndexError, "id 20 is out of range", lambda: bag(ALL[None] + 1)),
        (TypeError, "must hold integers", lambda: bag(MATRIX)),
        (TypeError, "input is a list", lambda: bag([[1]])),
        (ValueError, "one axis with offsets", lambda: bag(ALL)),
        (ValueError, "one axis with offsets", lambda: bag(ALL[None], ALL)),
        (ValueError, 'need mode "sum"', lambda: bag(ALL[None], None, ALL[None] / 2)),
        (ValueError, "ends with the number of ids", lambda: last(ALL, torch.tensor([0, 21]))),
        (ValueError, "mode is 'min'", lambda: EmbeddingBag(20, 6, "min")),
        (ValueError, 'no setting "max_norm"', lambda: Embedding(20, 6, max_norm=1)),
        (IndexError, "padding_id", lambda: Embedding(20, 6, padding_idx=-21)),
        (AttributeError, "set_rows", lambda: torch.nn.init.zeros_(bag.weight)),
        (AttributeError, "set_rows", lambda: setattr(bag, "weight", torch.nn.Parameter(MATRIX))),
        (AttributeError, "padding_idx is fixed", lambda: setattr(bag, "padding_idx", 1)),
        (RuntimeError, 'no "ids"', lambda: Embedding(None, 6).load_state_dict({"weight": MATRIX})),
        (RuntimeError, "shared memory", lambda: Embedding(20, 6).share_memory()(ALL)),
        (RuntimeError, "traced or exported", lambda: make_fx(bag)(ALL[None])),
        (RuntimeError, "traced or exported", lambda: torch.export.export(bag, (ALL[None],))),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_a_nested_input_gives_a_nested_result_and_a_module_may_start_on_the_meta_device():
    with torch.device("meta"):
        module = Embedding(20, 6, sparse=True, learning_rate=torch.ones((), device="cpu"))
    module.load_state_dict({"weight": MATRIX}, assign=True)
    result = module(*FORMS["nested"]())
    assert_close(result.unbind(), (MATRIX[2:6], MATRIX[:0], MATRIX[3:4]))
    result.values().sum().backward()
    assert_close(rows_of(module)[3], MATRIX[3] - 2)


def test_a_look_up_is_freed_by_the_last_backward_pass():
    def lookups():
        return sum(handle["kind"] == "table_lookup" for handle in mx.dump_state().handles)

    module, before = Embedding(20, 6), lookups()
    loss = module(ALL).sum()
    loss.backward(retain_graph=True)
    assert lookups() == before + 1
    loss.backward()
    assert lookups() == before and module.table.steps == 2
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_a_checkpointed_look_up_that_would_be_repeated_on_other_rows_is_an_error():
    module, scale = Embedding(20, 6), torch.ones(6, requires_grad=True)
    losses = [checkpoint(lambda x: (module(ALL) * x).square().sum(), scale, use_reentrant=False) for _ in range(2)]
    losses[0].backward()
    with pytest.raises(RuntimeError, match="add the losses"):
        losses[1].backward()


def test_an_exception_from_a_signal_handler_always_arrives_as_it_is(monkeypatch):
    module, lost = Embedding(20, 6), []
    module(ALL).sum().backward()
    gc.collect()  # Other tests have left objects with finalizers of their own.
    monkeypatch.setattr(sys, "unraisablehook", lambda error: lost.append(error) or signal.setitimer(timer, 0.001))
    timer, before = signal.ITIMER_VIRTUAL, signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(timer, 0.001)
                while True:
                    module(ALL).sum().backward()
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert not lost
