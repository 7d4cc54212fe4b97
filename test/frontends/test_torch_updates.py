"""Optimizers and other ops that change their inputs, and the host's share of a graph for a GPU."""

import math

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map_only
from torch_harness import Compiled, assert_close, check, leaf

from accy.torch import FallbackWarning
from accy.torch._planner import Planner

ADAM = {"lr": 0.1, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.1, "eps": 1e-8}
SGD = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "dampening": 0.0, "is_first_step": False}
SCALED = {"grad_scale": torch.tensor(4.0), "found_inf": torch.tensor(0.0)}


def check_updates(function, *arguments):
    ours, theirs = (tree_map_only(torch.Tensor, torch.clone, arguments) for _ in range(2))
    compiled = Compiled(function)
    compiled(*ours)
    function(*theirs)
    assert len(compiled.executables) == 1
    assert_close(ours, theirs)


@pytest.fixture
def planned(monkeypatch):
    """The steps that call programs, each with the tensors that it reads and that it updates."""
    calls, call_program = [], Planner._call_program

    def record(planner, fresh):
        calls.append(call_program(planner, fresh))
        return calls[-1]

    monkeypatch.setattr(Planner, "_call_program", record)
    return calls


def check_in_place(call, executable, count):
    """Each updated tensor is written where it is read, and nothing is copied there at the end."""
    read, updated = call.args
    aliases = [each["aliases"] for each in executable.plan["signature"]["results"]]
    assert len(updated) == count
    assert aliases == [None] * (len(aliases) - count) + [read.index(each) for each in updated]
    assert [each for each in executable.report["updates"] if not each["in_place"]] == []


@pytest.mark.parametrize("foreach", [False, True])
def test_adamw_updates_each_tensor_in_place(planned, foreach):
    def make():
        torch.manual_seed(0)
        # Equal shapes could be confused with each other.
        tensors = [torch.randn(4, 6), torch.randn(4, 6), torch.randn(6, 4).t(), torch.randn(5)]
        for each in tensors:
            each.requires_grad_().grad = torch.randn_like(each)
        return torch.optim.AdamW(tensors, lr=0.1, foreach=foreach)

    ours, theirs = make(), make()
    compiled = Compiled(ours.step, fullgraph=False)
    for _ in range(2):
        compiled()
        theirs.step()
    assert_close(*([list(each.state), list(each.state.values())] for each in (ours, theirs)))
    # A parameter, its two moments and its count of steps.
    check_in_place(*planned, *compiled.executables, count=4 * 4)


def test_a_fresh_result_does_not_take_a_mutated_argument(planned):
    def function(x, y):
        return x * 3, y.add_(x).sin(), x.mul_(0.5).cos()

    x, y = torch.randn(2, 3, 4, 5).permute(0, 3, 1, 2)
    ours, theirs = ([x.clone(), y.clone()] for _ in range(2))
    compiled = Compiled(function)
    assert_close((compiled(*ours), ours), (function(*theirs), theirs))
    check_in_place(*planned, *compiled.executables, count=2)


@pytest.mark.parametrize(
    ("name", "states", "keywords"),
    [
        ("adam", 3, {**ADAM, "amsgrad": True, "maximize": True}),
        ("adamw", 3, {**ADAM, "amsgrad": False, "maximize": False, **SCALED}),
        ("adamw", 3, {**ADAM, "lr": torch.tensor(0.1), "amsgrad": True, "maximize": False}),
        ("sgd", 1, {**SGD, "nesterov": True, "maximize": False, **SCALED}),
        ("sgd", 1, {**SGD, "nesterov": False, "maximize": True, "found_inf": torch.tensor(1.0)}),
        (
            "adagrad",
            1,
            {"lr": 0.1, "lr_decay": 0.1, "weight_decay": 0.1, "eps": 1e-8, "maximize": False},
        ),
    ],
)
def test_fused_optimizers(name, states, keywords):
    lists = [[torch.rand(3, 4), torch.rand(5)] for _ in range(2 + states)]
    if keywords.get("amsgrad") is False:
        lists[-1] = []
    if name != "sgd":
        lists.append([torch.tensor(1.0), torch.tensor(7.0)])
    # The Dynamo of PyTorch 2.11 does not know that of Adagrad.
    step = torch.compiler.allow_in_graph(getattr(torch, f"_fused_{name}_"))
    check_updates(lambda lists, keywords: step(*lists, **keywords), lists, keywords)


@pytest.mark.parametrize(("last", "streak"), [(1.0, 0), (1.0, 2), (math.inf, 2)])
def test_the_gradient_scaler(last, streak):
    def function(gradients, found, scale, streak):
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, scale.reciprocal())
        torch._amp_update_scale_(scale, streak, found, 2.0, 0.5, 3)

    gradients = [torch.randn(3), torch.tensor([2.0, last])]
    check_updates(
        function, gradients, torch.zeros(1), torch.tensor(8.0), torch.tensor(streak).int()
    )


def test_an_op_without_results_runs_in_eager():
    with pytest.warns(FallbackWarning, match=r"eager: aten\.linalg_inv_ex\.default$"):
        compiled = check(lambda x: torch.linalg.inv(x * 2).sin(), leaf(3, 3), strict=False)
    # PyTorch 2.11 drops the check from the graph, before any backend sees it.
    if torch.__version__ >= "2.13":
        with pytest.raises(torch.linalg.LinAlgError, match="singular"):
            compiled(torch.zeros(3, 3, requires_grad=True))


def test_eager_ops_that_are_independent_share_one_break():
    def function(x):
        first = torch.special.bessel_j0(x.sin()) * 2
        return first + torch.special.bessel_j1(x.cos()).sum()

    with pytest.warns(FallbackWarning):
        assert len(check(function, torch.randn(5), strict=False).executables) == 2


def test_ops_on_the_cpu_stay_out_of_a_gpus_program():
    """The tensors are fakes, so this needs no GPU."""

    def function(x, step):
        later = step + 1
        y = x.sin() * step + torch.arange(8).to(x.device)
        y = y * (1 - 0.9**later).sqrt()
        return step.copy_(later), x.copy_(y)

    with FakeTensorMode():
        inputs = torch.empty(8, device="cuda"), torch.empty(())
        module = make_fx(function, tracing_mode="fake")(*inputs)
    planner = Planner(module, inputs, tf32=False)
    for node in module.graph.nodes:
        planner.visit(node)
    (program,) = planner.programs
    assert not planner.lacking
    assert [each.device.type for each in (*program.fresh, *program.updated)] == ["cuda"]
    steps = [getattr(node.target, "__name__", "") for node in planner.steps.nodes]
    assert "arange.default" not in steps
    assert steps.index("sqrt.default") < steps.index("run_program") < steps.index("copy_.default")
