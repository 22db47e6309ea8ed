"""Compiles the functions that a kernel calls no further than to LLVM's code, since they are inlined into it.

numba would make machine code for each, and again for each caller on the way up to the kernel. Each is still optimised
by itself: to leave that out as well made nuts up to 8% slower.
"""

from typing import Any

from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class ForInlining(Compiler):
    """The `pipeline_class` of such a function. Python cannot call the result."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx.subtarget()
        context.get_executable = _handle
        self.state.targetctx, self.state.library = context, _Unfinished(context.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Unfinished(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _handle(library: Any, description: Any, environment: Any) -> Any:
    """What numba files the code under: a function with no address."""
    return _dynfunc.make_function(description.lookup_module(), description.qualname, "", 0, environment, (library,))


def link_environments(dispatcher: Any) -> None:
    """Give inlined code the Python objects that it refers to, as `print` does. numba does so only for cached code."""
    for result in dispatcher.overloads.values():
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
