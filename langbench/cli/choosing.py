"""The options that choose and label a study's methods and problems."""

from typing import Annotated, Any

from typer import Option

from langbench.cli.help import PlainCommand
from langbench.errors import InputError

PANEL = "What to show"
MethodNames = Annotated[
    list[str] | None,
    Option("--method", metavar="M", help="Show only this method. May be repeated.", rich_help_panel=PANEL),
]
ProblemNames = Annotated[
    list[str] | None,
    Option("--problem", metavar="P", help="Show only this problem. May be repeated.", rich_help_panel=PANEL),
]
ValueNames = Annotated[
    list[str] | None,
    Option("--value", metavar="V", help="Judge and draw only this value. May be repeated.", rich_help_panel=PANEL),
]
LabelWords = Annotated[
    list[str] | None,
    Option(
        "--label", metavar="METHOD NAME", help="Call the method by this name. May be repeated.", rich_help_panel=PANEL
    ),
]


class LabellingCommand(PlainCommand):
    """typer has no repeatable option with two values, so `--label A B` is passed on as `--label A --label B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, rest = [], list(args)
        while rest:
            words.append(word := rest.pop(0))
            if word == "--label":
                if len(rest) < 2 or rest[1].startswith("--"):
                    raise InputError('--label needs a method and its name, as in --label mala "MALA"')
                words += [rest.pop(0), "--label", rest.pop(0)]
            elif word.startswith("--label="):
                raise InputError('write --label with a space and two values, as in --label mala "MALA"')
        return super().parse_args(ctx, words)


def pairs(words: list[str] | None) -> list[tuple[str, str]]:
    """The values of --label, as pairs of method and name."""
    return list(zip(words[::2], words[1::2], strict=True)) if words else []
