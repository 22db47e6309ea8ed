"""Chains on threads give the answer of one thread, bit for bit, and keep the rules that one thread keeps."""

import dataclasses
import threading
import time
from functools import partial

import numpy as np
import pytest

import langbench
from cases import part
from langbench.answers.estimate.budget import Budget, OutOfTime
from langbench.ensemble.threads import Threads
from langbench.errors import OverBudget, Unfit
from langbench.plugin import Density, Posterior

ROWS = np.column_stack([np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 2])


class Scratchy(Density):
    """Two unequal normal modes, whose kernel works in scratch space."""

    name = "scratchy"
    thread_safe = True

    def dimension(self, data):
        return 3

    def prepare(self, data):
        return np.empty(3)

    def work(self, data):
        return 20_000  # A reference's chains are then short.

    @staticmethod
    def potential_and_gradient(x, prepared, out):
        prepared[:] = x - 12
        near, far = (x * x).sum() / 2, (prepared * prepared).sum() / 2 + 1
        potential = -np.logaddexp(-near, -far)
        out[:] = np.exp(potential - near) * x + np.exp(potential - far) * prepared
        return potential


class Undeclared(Scratchy):
    name = "undeclared"


def numbers(found):
    fields = {key: value for key, value in dataclasses.asdict(found).items() if key != "seconds"}
    return fields | ({key: fields[key].to_numpy() for key in ("frame", "summary")} if "frame" in fields else {})


@pytest.mark.filterwarnings("ignore:the chains")
@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("draws", {"data": ROWS, "model": "logistic_regression", "chains": 5, "draws": 300}),
        ("draws", {"density": Scratchy(), "scheme": "tempered", "budget": 2e4, "draws": 100}),
        ("estimate", {"density": Scratchy(), "budget": 3e5}),
        ("reference", {"density": Scratchy()}),
    ],
)
def test_the_answer_does_not_depend_on_the_threads(command, arguments):
    one, three = (numbers(getattr(langbench, command)(**arguments, threads=threads)) for threads in (1, 3))
    np.testing.assert_equal(three, one)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["stanli", "pymc"])
def test_stan_and_pymc_models_take_threads(library, tmp_path):
    pytest.importorskip(library)
    (tmp_path / "m.stan").write_text("parameters { vector<lower=0>[20] s; } model { s ~ gamma(3, 1); }")
    (tmp_path / "m.py").write_text(
        "import pymc as pm\ndef model(data):\n with pm.Model() as m: pm.Gamma('s', 3, 1, shape=20)\n return m"
    )
    density = f"pymc({str(tmp_path / 'm.py')!r})" if library == "pymc" else f"stan({str(tmp_path / 'm.stan')!r})"
    assert len(Threads(Posterior(part("density", density)), 2)) == 2
    one, two = (langbench.draws(density=density, threads=threads).frame for threads in (1, 2))
    assert one.equals(two)


def test_only_parts_that_declare_it_get_threads():
    class Derived(type(part("scheme", "nuts"))):
        name = "derived"

    posterior, adapted = Posterior(Scratchy()), part("scheme", "adapted(nuts)")
    assert len(Threads(posterior, 3, [adapted])) == 3
    assert len(Threads(posterior, 3, [adapted.model_copy(update={"scheme": Derived()})])) == 1
    assert len(Threads(Posterior(Undeclared()), 3)) == 1


def run_each(posterior, count, tasks):
    threads = Threads(posterior, count)
    posteriors = threads.posteriors(len(tasks))
    return threads.run([partial(task, own) for task, own in zip(tasks, posteriors, strict=True)], posteriors)


def spend_all(posterior):
    while True:
        posterior.potential(np.zeros(posterior.p))


def test_threads_run_at_once_and_have_scratch_space_of_their_own():
    meeting = threading.Barrier(2, timeout=30)
    first, second = run_each(Posterior(Scratchy()), 2, [lambda own: (meeting.wait(), own.prepared)[1]] * 2)
    assert not np.shares_memory(first, second)


@pytest.mark.parametrize("count", [1, 2])
def test_each_thread_is_blinded(count):
    with pytest.raises(Unfit, match="asked for a reference"):
        run_each(Posterior(part("density", "funnel")), count, [id, lambda own: own.model.moments(None)])


@pytest.mark.parametrize("count", [1, 2])
def test_tasks_share_the_budget_equally_and_their_work_is_counted(count):
    posterior = Posterior(Scratchy()).metered(100)
    with pytest.raises(OverBudget):
        run_each(posterior, count, [lambda own: own.potentials(np.zeros((7, 3))), spend_all])
    assert posterior.meter.spent == 57


@pytest.mark.parametrize("count", [1, 2])
def test_a_deadline_ends_every_thread(count):
    before = threading.active_count()
    with pytest.raises(OutOfTime):
        run_each(Budget(Posterior(Scratchy()), 0.1, print).posterior, count, [spend_all] * 4)
    assert threading.active_count() == before


def test_the_first_task_that_fails_gives_the_error_whichever_is_quicker():
    def slow(_):
        time.sleep(0.1)
        raise KeyError

    with pytest.raises(KeyError):
        run_each(Posterior(Scratchy()), 3, [slow, lambda _: 1 / 0, spend_all])
