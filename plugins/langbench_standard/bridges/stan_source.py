"""As much of a Stan program's structure as the bridge needs. The program is one that stanc has accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
ENDLESS = "a while loop did not end"

_WORD = re.compile(r"[A-Za-z]\w*")
_TOKEN = re.compile(r"\s*(\w+|\S)")
_BRACKET = re.compile(r"[][(){}]")
_BOUNDS = re.compile(r"<\s*(?:lower|upper|offset|multiplier)\s*=[^>]*>")
_IN_NO_ARRAY = re.compile(r";|\{\s*\}")
"""One of these is in every block, and neither in an array such as {1, 2}."""
_GENERATED = "generated quantities"
_SQUARE = {"cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}
"""The types of matrices that may be declared with one size."""


@dataclass(frozen=True)
class Statement:
    """A stretch of the program. `head` is all of a simple statement, and of any other what precedes its bodies."""

    start: int
    end: int
    head: str
    bodies: tuple["Statement", ...] = ()

    @property
    def keyword(self) -> str:
        return re.split(r"\W", self.head, maxsplit=1)[0]

    def walk(self) -> Iterator["Statement"]:
        yield self
        for body in self.bodies:
            yield from body.walk()


@dataclass(frozen=True)
class Declaration:
    """A variable of the data block."""

    name: str
    whole: bool
    sizes: tuple[str, ...]
    """The expression of its size along each axis."""
    text: str


class Source:
    """A program, whose `blocks` are found by name. Comments and strings are blanked in `code`, at equal length."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code = COMMENT_OR_STRING.sub(lambda match: " " * len(match[0]), text)
        self.blocks = {" ".join(block.head.split()): block for block in self._statements(0, len(text))}

    @classmethod
    def of(cls, text: str) -> "Source":
        """The program, with one variable to each declaration."""
        edits = []
        for statement in (each for block in cls(text).blocks.values() for each in block.walk()):
            flat = _without_bounds(statement.head)
            for comma in re.finditer(",", flat):
                kind = statement.head[: _targets(flat[: flat.index(",")])[0].start()]
                edits.append((statement.start + comma.start(), statement.start + comma.end(), f"; {kind}"))
        return cls(_edited(text, edits))

    def block_code(self, name: str) -> str:
        """A block without its comments, or nothing."""
        text = self.text[self.blocks[name].start : self.blocks[name].end] if name in self.blocks else ""
        return COMMENT_OR_STRING.sub(lambda match: '""' if match[0].startswith('"') else " ", text)

    def data(self) -> Iterator[Declaration]:
        for statement in self.blocks["data"].bodies if "data" in self.blocks else ():
            flat = _without_bounds(statement.head)
            groups = [_listed(statement.head[slice(*group.span(1))]) for group in re.finditer(r"\[( *)\]", flat)]
            if words(flat) & _SQUARE and len(groups[-1]) == 1:
                groups[-1] *= 2
            for name in _targets(statement.head):
                yield Declaration(name[0], "int" in words(flat), tuple(chain(*groups)), statement.head)

    def without_generated(self) -> "Source":
        """The program without its last block, if that is the generated quantities."""
        return Source(self.text[: self.blocks[_GENERATED].start]) if _GENERATED in self.blocks else self

    def without_random(self) -> "Source":
        """The program with only those generated quantities that depend on no random number."""
        removed = _random(self.blocks[_GENERATED]) if _GENERATED in self.blocks else []
        return Source(_edited(self.text, [(each.start, each.end, ";") for each in removed]))

    def with_bounded_loops(self, most: int) -> str:
        """The text, in which a while loop rejects after so many turns, unless it is in the transformed data."""
        edits = []
        blocks = [block for name, block in self.blocks.items() if name != "transformed data"]
        for loop in (each for block in blocks for each in block.walk() if each.keyword == "while"):
            # The reject stands after the loop, since within it stanli would run the loop several times slower.
            turns = f"langbench_turns_{loop.start}"
            opening = f"{{ int {turns} = 0; {loop.head} {{ {turns} += 1; if ({turns} > {most}) break; "
            closing = f' }} if ({turns} > {most}) reject("{ENDLESS} in {most:,} turns"); }}'
            edits += [(loop.start, loop.bodies[0].start, opening), (loop.end, loop.end, closing)]
        return _edited(self.text, edits)

    def _statements(self, at: int, end: int) -> Iterator[Statement]:
        while _TOKEN.match(self.code, at, end):
            yield (statement := self._statement(at))
            at = statement.end

    def _statement(self, at: int) -> Statement:
        token = _TOKEN.match(self.code, at)
        assert token
        start = token.start(1)
        if token[1] in ("for", "while", "if"):
            opened = _past_bracket(self.code, self.code.index("(", start))
            bodies = [self._statement(opened)]
            after = _TOKEN.match(self.code, bodies[0].end)
            if token[1] == "if" and after and after[1] == "else":
                bodies.append(self._statement(after.end()))
            return Statement(start, bodies[-1].end, self.code[start:opened], tuple(bodies))
        at = start
        while self.code[at] != ";":
            end = _past_bracket(self.code, at) if self.code[at] in "([{" else at + 1
            if self.code[at] == "{" and _IN_NO_ARRAY.search(self.code, at, end):
                return Statement(start, end, self.code[start:at], tuple(self._statements(at + 1, end - 1)))
            at = end
        return Statement(start, at + 1, self.code[start : at + 1])


def words(code: str) -> set[str]:
    return set(_WORD.findall(code))


def _random(block: Statement) -> list[Statement]:
    """The outermost statements that depend on random numbers, or that write a variable which does anywhere."""
    random = {word for each in block.walk() for word in words(each.head) if word.endswith("_rng")}

    def dependent(statement: Statement) -> Iterator[Statement]:
        exits = {each.keyword for each in statement.walk()} & {"break", "continue"}
        if random & (words(statement.head) | (exits if statement.keyword in ("for", "while") else set())):
            yield statement
        else:
            yield from (found for body in statement.bodies for found in dependent(body))

    while True:
        found = list(dependent(block))
        simple = [each for statement in found for each in statement.walk() if each.head.endswith(";")]
        written = {name[0] for each in simple for name in _targets(each.head)} - {"print", "reject"}
        if written <= random:
            return found
        random |= written


def _targets(statement: str) -> list[re.Match[str]]:
    """The variable that a simple statement declares or assigns, or else its keyword. An empty one has neither."""
    return list(_WORD.finditer(_without_bounds(statement).partition("=")[0]))[-1:]


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Replace some stretches. Of two insertions at one place, the later ends up first."""
    for start, end, new in sorted(edits, key=lambda edit: edit[:2], reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _without_bounds(code: str) -> str:
    return _BOUNDS.sub(lambda match: " " * len(match[0]), _hollow(code))


def _hollow(code: str) -> str:
    """The code with whatever is within brackets blanked."""
    at = 0
    while opening := _BRACKET.search(code, at):
        at = _past_bracket(code, opening.start())
        code = code[: opening.end()] + " " * (at - 1 - opening.end()) + code[at - 1 :]
    return code


def _listed(code: str) -> list[str]:
    """The expressions of a list with commas."""
    return [code[slice(*piece.span())] for piece in re.finditer("[^,]+", _hollow(code))]


def _past_bracket(code: str, opening: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(code, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if not depth:
            break
    return bracket.end()
