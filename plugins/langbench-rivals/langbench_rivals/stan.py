"""Stan's NUTS, as stanli runs it. It takes its gradients from the program itself, and is charged those it counts."""

import ctypes
from threading import local
from typing import Any, ClassVar

import numpy as np

from langbench.plugin import Array, Diverged, Estimator, OverBudget, Posterior, Potential, Prior, Run
from langbench_rivals.rival import MOST_NUMBERS, AdaptiveRival, Trace

_USUAL_WARMUP = 1000
_STATISTICS = {"diverging": "divergent__", "acceptance_rate": "accept_stat__", "lp": "lp__", "energy": "energy__"}
_FIRST_DRAWS = 10
"""From the draws that follow the warm-up at once, it learns what the others will cost."""
_MOST_GROWTH = 20
"""A stretch is at most so many times as long as the one that predicted its cost, so the last overshoots little."""

_latest = local()
"""stanli's model of the latest problem, beside the prepared data that identify it."""


class StanNuts(AdaptiveRival):
    """Stan's own NUTS and warm-up, on the density `stan` only. It needs the extra `stanli`."""

    name = "stan_nuts"
    library: ClassVar[str] = "stanli"

    def misfit(self, model: Potential, prior: Prior, estimator: Estimator) -> str | None:
        if not hasattr(model, "stanli_model") or not str(getattr(model, "file", "")).lower().endswith(".stan"):
            return f"stan_nuts runs only a Stan program, and {model} is not one. Use nuts, or stan('model.stan')."
        return super().misfit(model, prior, estimator)

    def load(self, run: Run) -> int:
        _model(run.posterior)
        return _USUAL_WARMUP

    def sample(self, run: Run, start: Array, warmup: int) -> Trace:
        """It cannot be stopped, so it goes on in stretches that each take about what is left of the budget."""
        import stanli

        chain, spent = _Chain(_model(run.posterior), start, run.rng), run.spent
        column = stanli.SAMPLER_COLUMNS.index
        stretches = [chain.advance(warmup, _FIRST_DRAWS)]
        steps = stretches[0][1][:, column("n_leapfrog__")]
        left, room, recent = run.remaining - steps.sum(), MOST_NUMBERS // run.p, steps[warmup:]
        while left > 0 and room > 0:
            stretches.append(chain.advance(0, min(int(left / recent.mean()) + 1, _MOST_GROWTH * len(recent), room)))
            recent = stretches[-1][1][:, column("n_leapfrog__")]
            left, room = left - recent.sum(), room - len(recent)
        points, table = map(np.vstack, zip(*stretches, strict=True))
        costs = np.cumsum(table[:, column("n_leapfrog__")])
        paid = int(np.searchsorted(costs, run.remaining, "right"))
        run.charge(min(costs[-1], run.remaining))
        if paid <= warmup:  # Its seconds would be those of the whole warm-up, which the budget did not pay for.
            raise OverBudget("the budget ended during the warm-up of stan_nuts. Use a larger budget.")
        statistics = {ours: table[:paid, column(its)] for ours, its in _STATISTICS.items()}
        return Trace(points[:paid], spent + costs[:paid], float(chain.step[0]), statistics)


class _Chain:
    """One chain with Stan's defaults, through stanli's C interface: `Model.sample` drops the draws' coordinates."""

    def __init__(self, model: Any, start: Array, rng: np.random.Generator) -> None:
        self._model, self._position, self._rng = model, np.array(start), rng
        self.step, self._inverse_metric = np.ones(1), np.ones(start.size)

    def advance(self, warmup: int, draws: int) -> tuple[Array, Array]:
        """Each iteration's point, and its row of Stan's statistics. Without a warm-up it keeps its tuning."""
        import stanli

        library, pointer = stanli._lib, stanli._dptr
        options, metric, given = stanli._SampleOpts(), stanli._MetricOpts(), self._inverse_metric.copy()
        library.stanli_sample_opts_init(ctypes.byref(options))
        library.stanli_metric_opts_init(ctypes.byref(metric))
        options.seed, options.inits = int(self._rng.integers(2**31)), pointer(self._position)
        options.chains, options.num_threads, options.save_warmup = 1, 1, 1
        options.warmup, options.samples = warmup, draws
        metric.adapt_engaged, metric.step_size, metric.inv_metric = int(warmup > 0), self.step[0], pointer(given)
        metric.adapted_step_size, metric.adapted_inv_metric = pointer(self.step), pointer(self._inverse_metric)
        points = np.empty((warmup + draws, self._position.size))
        table = np.empty((warmup + draws, len(stanli.SAMPLER_COLUMNS)))
        interrupted, message = ctypes.c_int(0), ctypes.create_string_buffer(4096)
        with stanli._InterruptWatch() as watch:
            failed = library.stanli_sample_multi_metric(
                *(
                    self._model._m,
                    ctypes.byref(options),
                    ctypes.byref(metric),
                    0,
                    pointer(points),
                    pointer(table),
                    None,
                ),
                *(stanli._SampleProgressCallback(), None, watch.poll, None, ctypes.byref(interrupted)),
                *((stanli._SampleReport * 1)(), message, len(message)),
            )
        if interrupted.value:
            watch.raise_interrupt()
        if failed:
            raise Diverged(f"stanli failed: {message.value.decode(errors='replace')}")
        self._position = points[-1].copy()
        return points, table


def _model(posterior: Posterior) -> Any:
    if getattr(_latest, "prepared", None) is not posterior.prepared:
        density: Any = posterior.model
        _latest.model, _latest.prepared = density.stanli_model(posterior.data), posterior.prepared
    return _latest.model
