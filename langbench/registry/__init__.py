"""Plugin loading and the grammar that names a part."""

from langbench.registry.catalogue import PluginWarning, Registry
from langbench.registry.notebook import KINDS, register, registered

__all__ = ["KINDS", "PluginWarning", "Registry", "register", "registered"]
