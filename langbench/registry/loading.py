"""Calls the hooks of one plugin at a time, so that a fault in one does not affect the others."""

import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from langbench.registry.hooks import Hooks
from langbench.wording import nearest

HOOKS = ("langbench_parts", "langbench_studies", "langbench_fallback_parts", "langbench_defaults")
LIBRARIES = tuple({sysconfig.get_path(key) for key in ("stdlib", "platstdlib", "purelib", "platlib")})
CORE = Path(__file__).parent.parent


class BrokenPlugin(Exception):
    """The message is the reason, worded to follow the plugin's name."""


def explain(error: BaseException) -> str:
    """An exception in one line, with the last line of the author's own code that it passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({Path(error.filename).name}, line {error.lineno})"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<frozen", *LIBRARIES)) and not Path(frame.filename).is_relative_to(CORE)
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{place}"


class HookResults(NamedTuple):
    """What a plugin's hooks returned."""

    parts: list[Any]
    studies: list[Path]
    fallback_parts: list[Any]
    defaults: list[tuple[str, Any]]


def load_plugin(load: Callable[[], object]) -> HookResults:
    """What the plugin that `load` imports provides. Raises BrokenPlugin."""
    try:
        plugin = load()
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(f"failed to import: {explain(error)}") from error
    # A manager for each plugin: in a shared one, a hook that raises loses every plugin's answer.
    manager = pluggy.PluginManager("langbench")
    manager.add_hookspecs(Hooks)
    try:
        manager.register(plugin)
    except pluggy.PluginValidationError as error:
        raise BrokenPlugin("has a hook with arguments; langbench's hooks take none") from error
    implemented = [caller.name for caller in manager.get_hookcallers(plugin) or ()]
    for name in implemented:
        if name not in HOOKS:
            raise BrokenPlugin(f"has the unknown hook {name}. {nearest(name, HOOKS)}")
    for name in HOOKS:
        if hasattr(plugin, name) and name not in implemented:
            raise BrokenPlugin(f"has no @hookimpl above {name}")
    if not implemented:
        raise BrokenPlugin("has no hook. Add `@hookimpl` above `def langbench_parts(): return [YourClass]`")
    return HookResults(
        *(_call(manager, name, Path if name == "langbench_studies" else lambda item: item) for name in HOOKS)
    )


def _call(manager: pluggy.PluginManager, name: str, convert: Callable[[Any], Any]) -> list[Any]:
    hook = getattr(manager.hook, name)
    try:
        answers = hook()
        if len(answers) < len(hook.get_hookimpls()) or any(isinstance(a, type | str | Path) for a in answers):
            raise BrokenPlugin(f"has a hook {name} that does not return a list")
        return [
            convert(item)
            for answer in answers
            for item in (answer.items() if type(answer) is dict and name == HOOKS[-1] else answer)
        ]
    except BrokenPlugin:
        raise
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(f"failed in its hook {name}: {explain(error)}") from error
