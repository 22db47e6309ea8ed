"""PyMC models, compiled by PyTensor's numba backend to C functions."""

import math
import pickle
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from langbench.plugin import Array, Built, FileDensity, InputError, call_c
from langbench_standard.bridges.common import (
    discrete,
    entry_names,
    first_finite,
    library,
    model_function,
    not_finite,
    overridden,
    versions,
    with_arrays,
)

_PICKLED = ".pickled-model"


class Pymc(FileDensity):
    """A Python file whose `model(data)` returns a PyMC model. Needs the extra `pymc`.

    The values are its free variables and deterministics, in the order in which it declares them.
    """

    name = "pymc"

    @classmethod
    def from_object(cls, model: Any) -> Self | None:
        if "pymc" not in sys.modules or not isinstance(model, sys.modules["pymc"].Model):
            return None
        import cloudpickle

        return cls.holding(f"model{_PICKLED}", cloudpickle.dumps(model))

    def __str__(self) -> str:
        return "pymc(a model in memory)" if self.file.endswith(_PICKLED) else super().__str__()

    def build(self, data: Any) -> Built:
        # On import, ArviZ announces its plans and PyTensor its lack of a compiler, which numba does not need.
        with warnings.catch_warnings(action="ignore"):
            pm = library("pymc", "pymc", "pymc")
        model, title = self._model(pm, data), "the PyMC model" if self.file.endswith(_PICKLED) else self.file
        if not model.free_RVs:
            raise InputError(f"{title} has no free variables")
        if names := [variable.name for variable in model.free_RVs if not variable.dtype.startswith("float")]:
            raise discrete(title, names)
        with model, warnings.catch_warnings(action="ignore"):
            return _Graphs(pm, model, title).build()

    def _model(self, pm: Any, data: Any) -> Any:
        if self.file.endswith(_PICKLED):
            if data is not None:
                raise InputError("a PyMC model holds its own data. Give no other.")
            return pickle.loads(self.copy_on_disk().read_bytes())
        if not isinstance(model := model_function(self)(with_arrays(data)), pm.Model):
            raise InputError(f"model(data) in {self.file} should return a pymc.Model, not {type(model).__name__}")
        return model

    @staticmethod
    def potential_and_gradient(x: Array, prepared: tuple[int, int, Array], out: Array) -> float:
        address, _, potential = prepared
        if call_c(address, x, potential, out) == 0:
            out[:] = math.nan
            return math.inf
        return potential[0]

    @staticmethod
    def values(x: Array, prepared: tuple[int, int, Array], out: Array) -> None:
        if call_c(prepared[1], x, prepared[2], out) == 0:
            out[:] = math.nan


class _Graphs:
    """A model's graphs as functions of one vector, with its data as constants."""

    def __init__(self, pm: Any, model: Any, title: str) -> None:
        import pytensor.tensor as pt

        self._pm, self._model, self._title = pm, model, title
        self._inputs = [model.rvs_to_values[variable] for variable in model.free_RVs]
        pieces = self._initial_point({})
        self._guess = _joined(pieces)
        self._x = pt.tensor("x", dtype="float64", shape=self._guess.shape)
        ends = np.cumsum([piece.size for piece in pieces]).tolist()
        self._plain = [pt.tensor(dtype=value.dtype, shape=value.type.shape) for value in self._inputs]
        self._slices = {
            plain: (self._x[end - piece.size : end].reshape(piece.shape) if piece.ndim else self._x[end - 1]).astype(
                plain.dtype
            )
            for plain, piece, end in zip(self._plain, pieces, ends, strict=True)
        }

    def build(self) -> Built:
        import pytensor
        import pytensor.tensor as pt

        model = self._model
        if _is_random(logp := model.logp()):
            raise InputError(f"the density of {self._title} is random, as with a Minibatch. Give it all the data.")
        # PyMC's own sampler rewrites before it differentiates: the gradient is then stable where the density is.
        potential = pytensor.graph.rewrite_graph(-self._lowered(logp), include=("canonicalize", "stabilize"))
        gradients = pytensor.grad(potential, self._plain, disconnected_inputs="ignore")
        density = self._compile(potential, gradients)
        point = first_finite(self._guess, lambda x: _potential(density, x))
        variables = self._reported()
        shapes = self._evaluate([variable.shape for variable in variables.values()], self._guess)
        names = [entry for name, shape in zip(variables, shapes, strict=True) for entry in entry_names(name, shape)]
        values = self._compile(pt.zeros(()), list(variables.values()))
        owner = _c_function(density, self._guess.size), _c_function(values, self._guess.size)
        return Built(
            self._guess if point is None else point,
            names,
            (owner[0].address, owner[1].address, np.zeros(1)),
            owner,
            unconstrain=self._unconstrain,
            failure=self._failure() if point is None else "",
            engine=versions("pymc", "pytensor"),
            dims={name: dims for name, dims in model.named_vars_to_dims.items() if name in variables},
            coords={dim: labels for dim, labels in model.coords.items() if labels is not None},
            for_thread=lambda: (owner[0].address, owner[1].address, np.zeros(1)),
        )

    def _initial_point(self, overrides: Mapping[str, Array]) -> list[Array]:
        """The unconstrained value of each free variable, where some may be given on their own scale."""
        make = self._pm.initial_point.make_initial_point_fn
        start = make(model=self._model, overrides=overrides, return_transformed=True)(0)
        return [np.asarray(start[value.name], dtype=float) for value in self._inputs]

    def _unconstrain(self, given: Mapping[str, float]) -> Array:
        named = {entry.partition("[")[0] for entry in given}
        free = [variable for variable in self._model.free_RVs if variable.name in named]
        with warnings.catch_warnings(action="ignore"):
            defaults = self._evaluate(map(self._lowered, self._model.replace_rvs_by_values(free)), self._guess)
            pairs = zip(free, defaults, strict=True)
            return _joined(self._initial_point({rv.name: overridden(rv.name, value, given) for rv, value in pairs}))

    def _reported(self) -> dict[str, Any]:
        """The free variables, constrained, and the deterministics that are functions of them, as declared."""
        wanted = {*self._model.free_RVs, *self._model.deterministics}
        declared = {name: variable for name, variable in self._model.named_vars.items() if variable in wanted}
        graphs = self._model.replace_rvs_by_values(list(declared.values()))
        return {
            name: self._lowered(graph) for name, graph in zip(declared, graphs, strict=True) if not _is_random(graph)
        }

    def _lowered(self, graph: Any) -> Any:
        """The graph with its data as constants, and with ordinary tensors for those of `pymc.dims`."""
        import pytensor
        from pytensor.xtensor.type import XTensorVariable, as_xtensor

        inputs = {
            value: as_xtensor(plain, value.dims) if isinstance(value, XTensorVariable) else plain
            for value, plain in zip(self._inputs, self._plain, strict=True)
        }
        graph = _with_constant_data(graph.values if isinstance(graph, XTensorVariable) else graph)
        return pytensor.graph.rewrite_graph(pytensor.graph.clone_replace(graph, inputs), include=("lower_xtensor",))

    def _compile(self, number: Any, arrays: Sequence[Any]) -> Any:
        """A numba function from x to a number, and to the entries of all the arrays in one vector."""
        import pytensor
        import pytensor.tensor as pt

        vector = pt.concatenate([pt.as_tensor(array).ravel().astype("float64") for array in arrays])
        outputs = pytensor.graph.clone_replace([number.astype("float64"), vector], self._slices)
        return self._pm.compile([self._x], outputs, mode="NUMBA").vm.jit_fn

    def _evaluate(self, graphs: Iterable[Any], point: Array) -> list[Array]:
        import pytensor

        outputs = pytensor.graph.clone_replace(list(graphs), self._slices)
        mode = pytensor.compile.Mode("py", "fast_compile")
        return self._pm.compile([self._x], outputs, mode=mode, on_unused_input="ignore")(point)

    def _failure(self) -> str:
        variables = [*self._model.basic_RVs, *self._model.potentials]
        terms = self._evaluate(map(self._lowered, self._model.logp(variables, sum=False)), self._guess)
        faulty = [variable.name for variable, term in zip(variables, terms, strict=True) if not np.isfinite(term).all()]
        return not_finite(self._title, f", because of {', '.join(faulty)}")


def _joined(pieces: Sequence[Array]) -> Array:
    return np.concatenate([piece.ravel() for piece in pieces])


def _potential(density: Any, point: Array) -> float:
    """The first call also shows any shape that does not fit, while its message can still be read."""
    try:
        return float(density(point)[0])
    except np.linalg.LinAlgError:
        return math.inf


def _shared_inputs(graph: Any) -> list[Any]:
    import pytensor

    inputs = pytensor.graph.graph_inputs([graph])
    return [variable for variable in inputs if isinstance(variable, pytensor.compile.SharedVariable)]


def _is_random(graph: Any) -> bool:
    return any(isinstance(variable.get_value(borrow=True), np.random.Generator) for variable in _shared_inputs(graph))


def _with_constant_data(graph: Any) -> Any:
    import pytensor

    constants = {shared: shared.type.make_constant(shared.get_value()) for shared in _shared_inputs(graph)}
    return pytensor.graph.clone_replace(graph, constants)


def _c_function(function: Any, p: int) -> Any:
    """As `int f(double *x, double *number, double *vector)`, which returns 0 if the function raises an error."""
    import numba

    def entry(x: Any, number: Any, vector: Any) -> int:
        try:
            first, second = function(numba.carray(x, p))
        except Exception:
            return 0
        number[0] = first.item()
        for k in range(second.size):
            vector[k] = second[k]
        return 1

    return numba.cfunc("int32(CPointer(float64), CPointer(float64), CPointer(float64))")(entry)
