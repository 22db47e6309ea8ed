"""nutpie, on the route that it has for PyMC's models: the only one with no Python between it and the gradient."""

import dataclasses
import inspect
import itertools
import warnings
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np

from langbench.plugin import Array, Callback, Diverged, Run, call_c
from langbench_rivals.rival import MOST_NUMBERS, AdaptiveRival, Trace

_STATISTICS = {"diverging": "diverging", "acceptance_rate": "mean_tree_accept", "lp": "logp", "energy": "energy"}
_USUAL_WARMUP = {"diagonal": 400, "low_rank": 800}
_COLUMNS = 40
"""About how many statistics nutpie keeps for each draw."""
_POLL_SECONDS = 0.05


class Nutpie(AdaptiveRival):
    """nutpie's NUTS, whose metric is learnt from the draws and their gradients. It needs the extra `nutpie`."""

    name = "nutpie"
    library: ClassVar[str] = "nutpie"
    metric: Literal["diagonal", "low_rank"] = "diagonal"

    def load(self, run: Run) -> int:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ announces its next release.
            _options(self.metric)
        _compiled()
        return _USUAL_WARMUP[self.metric]

    def sample(self, run: Run, start: Array, warmup: int) -> Trace:
        import nutpie
        import pyarrow as pa

        spent, draws = run.spent, int(min(run.remaining, MOST_NUMBERS // (run.p + _COLUMNS))) + 1
        with run.posterior.callback() as callback:
            sampler = nutpie.sample(
                _model(callback, start, run.rng),
                tune=warmup,
                draws=draws,
                chains=1,
                cores=1,
                seed=int(run.rng.integers(2**63)),
                progress_bar=False,
                return_raw_trace=True,
                blocking=False,
                **_options(self.metric),
            )
            raw = _finish(sampler, callback)
        kept, statistics = (pa.record_batch(batches[0]) for batches in raw.get_arrow_trace())
        rows = kept["row"].flatten().to_numpy().reshape(-1, run.p + 1)
        # The iteration in which the budget ended is incomplete, and those after it have no gradients.
        count = int(np.searchsorted(rows[:, -1], callback.calls[0])) if run.remaining < 1 else len(rows)
        numbers = {ours: statistics[its].to_numpy(zero_copy_only=False)[:count] for ours, its in _STATISTICS.items()}
        step = statistics["step_size_bar"][count - 1].as_py() if count else np.nan
        return Trace(rows[:count, :-1], spent + rows[:count, -1], step, numbers)


def _finish(sampler: Any, callback: Callback) -> Any:
    """The trace, once nutpie has finished or the budget has ended."""
    try:
        while not callback.ended.wait(_POLL_SECONDS):
            with suppress(TimeoutError):
                return sampler.wait(timeout=0)
        return sampler.abort()
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise Diverged(f"nutpie failed: {str(error).splitlines()[0]}") from None
        sampler.cancel()
        raise


@cache
def _options(metric: str) -> dict[str, Any]:
    import nutpie

    if metric == "diagonal":
        return {}
    newer = "adaptation" in inspect.signature(nutpie.sample).parameters
    return {"adaptation": "low_rank"} if newer else {"low_rank_modified_mass_matrix": True}


def _model(callback: Callback, start: Array, rng: np.random.Generator) -> Any:
    """A model with one variable, which holds the position and the gradients spent so far."""
    from nutpie.compile_pymc import CompiledPyMCModel

    # nutpie refuses a start at which any entry of the gradient is zero, and asks for another.
    starts = itertools.chain([start], (start + rng.uniform(-1, 1, start.size) for _ in itertools.count()))
    (log_density, expand), addresses = _compiled(), np.array([callback.address, callback.data])
    given = {
        "compiled_logp_func": log_density,
        "compiled_expand_func": expand,
        "initial_point_func": lambda seed: next(starts),
        "user_data": np.array([addresses.ctypes.data, callback.calls.ctypes.data]),
        "logp_func": (callback, addresses),  # nutpie only keeps this alive.
        "n_expanded": start.size + 1,
        "shape_info": (["row"], None, [(start.size + 1,)]),
        "_n_dim": start.size,
    }
    return CompiledPyMCModel(**{field.name: given.get(field.name) for field in dataclasses.fields(CompiledPyMCModel)})


@cache
def _compiled() -> tuple[Any, Any]:
    """The two C functions of such a model. nutpie passes the same data to both."""
    import numba

    @numba.cfunc("int32(int64, int64, CPointer(float64), int64, CPointer(CPointer(float64)))")
    def log_density(p: int, x: int, gradient: Any, value: int, data: Any) -> int:
        words, calls, slopes = numba.carray(data[0], 2).view(np.int64), data[1][0], numba.carray(gradient, p)
        call_c(words[0], p, x, slopes, value, words[1])
        if data[1][0] == calls:
            slopes[:] = 1.0  # The call was refused. nutpie panics at a zero gradient if it is restarting its step.
        return 0

    @numba.cfunc("int32(int64, int64, CPointer(float64), CPointer(float64), CPointer(CPointer(float64)))")
    def expand(p: int, width: int, x: Any, row: Any, data: Any) -> int:
        for j in range(p):
            row[j] = x[j]
        row[p] = data[1][0]
        return 0

    return log_density, expand
