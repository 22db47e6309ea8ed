"""Names for the objects that the engine hands to a part.

The parts lie below the engine and import nothing from it. `langbench.plugin` exports the classes themselves, which a
plugin can use in its own annotations.
"""

from typing import Any, TypeAlias

Run: TypeAlias = Any
Chain: TypeAlias = Any
Posterior: TypeAlias = Any
Feed: TypeAlias = Any
Window: TypeAlias = Any
