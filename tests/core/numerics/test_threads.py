import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.methods.table import METHODS
from core.numerics import threads
from core.storage import dump_model
from tests.core.builders import draw, fit, source


def test_work_that_is_spread_out_does_not_spread_again(monkeypatch):
    monkeypatch.setattr(threads, "_budget", 2)
    found = threads.spread(lambda item: (threads.thread_budget(), threads.spread(abs, [-item, 1])), range(4))
    assert found == [(1, [item, 1]) for item in range(4)]


def test_no_caller_queues_behind_anothers_work(monkeypatch):
    monkeypatch.setattr(threads, "_budget", 2)
    occupied, answered = threading.Barrier(3), threading.Event()

    def hold(_):
        occupied.wait(10)
        return answered.wait(10)

    with ThreadPoolExecutor(1) as other:
        held = other.submit(threads.spread, hold, range(2))
        occupied.wait(10)
        assert threads.spread(abs, [-1, -2]) == [1, 2]
        answered.set()
    assert held.result() == [True, True]


def test_the_pool_is_free_again_after_an_error(monkeypatch):
    monkeypatch.setattr(threads, "_budget", 2)
    with pytest.raises(ValueError, match="invalid literal"):
        threads.spread(int, ["1", "x", None])  # The first error is the one that is raised.
    both = threading.Barrier(2)
    assert sorted(threads.spread(both.wait, [10, 10])) == [0, 1]
    assert threads.thread_budget() == 2


@pytest.mark.parametrize("budget", [1, 2])
def test_work_goes_on_meanwhile_only_if_the_budget_allows(budget, monkeypatch):
    monkeypatch.setattr(threads, "_budget", budget)
    assert (threads.meanwhile(threading.get_ident)() == threading.get_ident()) == (budget == 1)


@pytest.mark.parametrize("method", METHODS)
def test_the_number_of_threads_does_not_change_a_model(method, monkeypatch):
    task, sources, models = draw(20, 0), [source("s", draw(600, 1, noise=0.3))], set()
    for budget in (1, 3):
        monkeypatch.setattr(threads, "_budget", budget)
        models.add(dump_model(fit(method, task, sources).model))
    assert len(models) == 1
