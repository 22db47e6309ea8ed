"""Two kernels that differ in anything never run each other's code."""

import cmath
import ctypes
import ctypes.util
import enum
import functools
import math
import threading
from collections import namedtuple

import numpy as np
import pytest
from numba.extending import overload

from langbench.kernels.fingerprint import fingerprint, is_one_off, kernel_fingerprint
from langbench.plugin import Kernels, Model, Posterior, build


def gradient_through(function):
    def potential(theta, data):
        return 0.0

    def gradient(theta, data, out):
        out[0] = function(theta[0])

    class Foreign(Model):
        name = "foreign"

        def kernels(self):
            return Kernels(potential=potential, gradient=gradient)

    return Posterior(Foreign(), build("prior", "flat"), np.zeros((1, 1))).gradient(np.array([0.3]))[0]


@pytest.mark.filterwarnings("error")
def test_kernels_that_call_different_c_functions_run_their_own():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    for symbol in ("sin", "cos"):
        address = ctypes.cast(getattr(libm, symbol), ctypes.c_void_p).value
        function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
        assert gradient_through(function) == pytest.approx(getattr(math, symbol)(0.3))


def holding(a, b=None, c=None):
    return lambda: (a, b, c)


def overloaded(factor):
    def stub(x):
        raise NotImplementedError

    overload(stub)(lambda x: lambda x: factor * x)
    return stub


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * x


Sign = enum.Enum("Sign", "up down")
PAIRS = {
    "functions of one name": lambda: (math.sin, cmath.sin),
    "modules": lambda: (math, np),
    "ufuncs": lambda: (np.sin, np.cos),
    "dtypes": lambda: (np.dtype("f4"), np.dtype("f8")),
    "slices": lambda: (slice(0, 1), slice(0, 2)),
    "enums": lambda: (Sign.up, Sign.down),
    "field order": lambda: (namedtuple("P", "a b")(1, 2), namedtuple("P", "b a")(1, 2)),
    "partials": lambda: (functools.partial(pow, 2), functools.partial(pow, 3)),
    "instances": lambda: (Scaled(2), Scaled(3)),
    "methods": lambda: (Scaled(2).__call__, Scaled(3).__call__),
    "overloads": lambda: (overloaded(2), overloaded(3)),
    "keyword defaults": lambda: (lambda *, k=1: k, lambda *, k=2: k),
    "repeats": lambda: (holding(math.sin, math.cos, math.cos), holding(math.sin, math.sin, math.cos)),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_fingerprint_tells_values_apart_and_is_repeatable(pair):
    first, second = (fingerprint(holding(value)) for value in pair())
    assert first != second
    assert [first, second] == [fingerprint(holding(value)) for value in pair()]


def test_what_cannot_be_read_matches_nothing():
    function = holding(threading.Lock())
    assert is_one_off(fingerprint(function))
    assert fingerprint(function) != fingerprint(function)


def test_a_rebound_variable_of_a_closure_is_seen():
    function = math.sin

    def kernel(x):
        return function(x)

    before = kernel_fingerprint(kernel)
    function = math.cos
    assert kernel_fingerprint(kernel) != before
