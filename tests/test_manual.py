"""The reference pages name what the package has, and nothing that it lacks."""

import inspect
import re
from pathlib import Path

import pytest

import jaxmix as jm

ROOT = Path(__file__).parents[1]
INTERFACE, PAPERS = ((ROOT / f"docs/{x}.md").read_text("utf-8") for x in ("interface", "papers"))
MODULES = {"jm": jm} | {x: y for x in jm.__all__ if inspect.ismodule(y := getattr(jm, x))}
PUBLIC = {
    f"{prefix}.{name}": value
    for prefix, module in MODULES.items()
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}
ENTRIES = dict(re.findall(rf"^\| `((?:{'|'.join(MODULES)})\.\w+)(.*)", INTERFACE, re.MULTILINE))


def test_the_interface_lists_every_public_name():
    assert ENTRIES.keys() == PUBLIC.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_an_entry_has_the_arguments_or_the_fields(name):
    value = PUBLIC[name]
    if not inspect.isclass(value) or ENTRIES[name].startswith("("):
        parameters = inspect.signature(value).parameters.values()
        plain = inspect.Signature([x.replace(annotation=x.empty) for x in parameters])
        assert ENTRIES[name].partition("`")[0] == str(plain).replace("'", '"')
    else:
        for field in getattr(value, "_fields", getattr(value, "__members__", ())):
            assert f"`{field}`" in ENTRIES[name]


def test_the_steps_of_the_papers_point_at_code():
    places = re.findall(r"`([\w/]+\.py):(\w+)`", PAPERS)
    assert places
    for file, name in places:
        assert re.search(rf"(def|class) {name}\b", (ROOT / "jaxmix" / file).read_text("utf-8"))
    assert {*re.findall(rf"`((?:{'|'.join(MODULES)})\.\w+)", PAPERS)} <= PUBLIC.keys()
