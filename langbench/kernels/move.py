"""`Move` in compiled code: a named tuple of three that carries two more numbers, and whose defaults compile."""

import math
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, make_attribute_wrapper, models, overload, register_model

from langbench.parts.transition import Move

_MEMBERS = {
    "acceptance": types.float64,
    "divergent": types.boolean,
    "time": types.float64,
    "tuning": types.float64,
    "energy": types.float64,
}


class _MoveType(types.NamedTuple):
    """numba indexes and unpacks it as the first three members, and never looks at the rest."""

    def __init__(self) -> None:
        super().__init__([_MEMBERS[field] for field in Move._fields], Move)


@register_model(_MoveType)
class _MoveModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, list(_MEMBERS.items()))


make_attribute_wrapper(_MoveType, "tuning", "tuning")
make_attribute_wrapper(_MoveType, "energy", "energy")


@intrinsic
def _pack(_: Any, acceptance: Any, divergent: Any, time: Any, tuning: Any, energy: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, arguments)

    return _MoveType()(*_MEMBERS.values()), generate


def make_move(
    acceptance: float, divergent: bool = False, time: float = 1.0, tuning: float = math.nan, energy: float = math.nan
) -> Any:
    """What the compiler calls where a kernel calls `Move`."""
    return _pack(acceptance, bool(divergent), time, tuning, energy)


def tuning_and_energy(move: Any) -> tuple[float, float]:
    """Read these from what a kernel returned, which may be a plain tuple. It works in compiled code too."""
    return (move.tuning, move.energy) if isinstance(move, Move) else (math.nan, math.nan)


overload(tuning_and_energy, jit_options={"forceinline": True})(
    lambda move: (
        (lambda move: (move.tuning, move.energy)) if isinstance(move, _MoveType) else lambda move: (math.nan, math.nan)
    )
)
