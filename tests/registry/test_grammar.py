from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langbench.plugin import InputError, Model, Positive, Prior, Vector
from langbench.registry import Registry, notebook, register


class Bell(Prior):
    name = "bell"
    loc: Vector = 0.0
    scale: Positive = 1.0


class Leaf(Model):
    name = "leaf"
    width: Positive = 1.0
    count: int = 1
    side: Literal["left", "right"] = "left"
    fast: bool = False


class Wrap(Model):
    name = "wrap"
    model: Model = Leaf()
    belief: Prior | None = None


@pytest.fixture(scope="module")
def registry():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(notebook, "_registered", {})
        register(Bell, Leaf, Wrap)
        return Registry.load()


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (" LEAF\n", Leaf()),
        ("model:leaf()", Leaf()),
        ("leaf(2, Count=1e3,\n side=right, fast=true)", Leaf(width=2, count=1000, side="right", fast=True)),
        ("wrap(wrap, belief=bell(loc=[0, -1]))", Wrap(model=Wrap(), belief=Bell(loc=(0, -1)))),
    ],
)
def test_an_expression_builds_its_part(registry, text, part):
    assert registry.one("model", text) == part
    assert registry.one("model", str(part)) == part


def test_braces_sweep_in_the_order_written(registry):
    built = registry.build("model", "Wrap(leaf(width={.5, 1e-1, 0.50}, count={2,1}))")
    assert [text for text, _ in built] == [
        "Wrap(leaf(width=.5, count=2))",
        "Wrap(leaf(width=.5, count=1))",
        "Wrap(leaf(width=1e-1, count=2))",
        "Wrap(leaf(width=1e-1, count=1))",
    ]
    assert built[3][1] == Wrap(model=Leaf(width=0.1))
    with pytest.raises(InputError, match="a sweep of 2"):
        registry.one("model", "{leaf, wrap}")


TEN = "{1,2,3,4,5,6,7,8,9,10}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("lief", "unknown model lief. Did you mean leaf"),
        ("bell", "bell is the name of a prior"),
        ("prior:bell", "where a model is needed"),
        ("leaf(widht=1)", "no parameter widht. Did you mean width"),
        ("leaf(width=-1)", "width of leaf should be greater than 0, not -1"),
        ("leaf(width=1e999)", "finite"),
        ("leaf(width=True)", "valid number"),
        ("leaf(width='1')", "valid number"),
        ("leaf(count=1.5)", "valid integer"),
        ("leaf(1, width=1)", "given twice"),
        ("leaf(1, 2, left, true, 5)", "too many values"),
        ("leaf(width=1", "never closed"),
        ("leaf(width=1/2)", "nothing is evaluated"),
        ("leaf(width=print(1))", "nothing is evaluated"),
        ("os.getcwd()", "nothing is evaluated"),
        ("leaf(**{})", "no parameter"),
        ("[leaf]", "not the name of a model"),
        pytest.param("wrap(" * 20 + ")" * 20, "limit of 12 levels", id="deep"),
        pytest.param("-" * 50_000 + "1", "limit of 12 levels", id="deep signs"),
        pytest.param("x" * 100_001, "limit of 100,000", id="long"),
        pytest.param(f"wrap(belief=bell(loc=[{', '.join([TEN] * 50)}]))", "limit of 1,000", id="wide"),
    ],
)
def test_a_bad_expression_names_the_cause(registry, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        registry.build("model", text)
    assert len(str(refusal.value)) < 400


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, deadline=None, database=None)
@given(loc=FINITE | st.lists(FINITE, max_size=3), scale=st.floats(min_value=5e-324, allow_infinity=False))
def test_the_canonical_text_builds_an_equal_part(registry, loc, scale):
    part = Wrap(belief=Bell(loc=loc, scale=scale))
    assert registry.one("model", str(part)) == part


TOKENS = ["leaf", "wrap", "bell", "width=", "belief=", "loc=", *"(){}[],-*:.'\\\0é\n ", "1", "1e400", "9" * 400, "None"]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(tokens=st.lists(st.sampled_from(TOKENS), max_size=6), frame=st.sampled_from(["%s", "leaf(%s)", "wrap(%s)"]))
def test_any_text_is_built_or_refused(registry, tokens, frame):
    try:
        built = registry.build("model", frame % "".join(tokens))
    except InputError:
        return
    assert all(registry.one("model", text) == part for text, part in built)


def test_every_built_in_part_builds_again_from_its_text(registry):
    for cls in registry.parts:
        if cls.kind != "study" and not any(field.is_required() for field in cls.model_fields.values()):
            assert registry.one(cls.kind, str(cls())) == cls()
