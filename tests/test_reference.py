"""Each public function and class documents its arguments, its result and an example that runs."""

import doctest
import inspect
import re
from typing import Unpack, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from matplotlib import pyplot

import coalscope
from coalscope import api, history, ibd, ld, sfs
from coalscope.inference.engine import FitOptions

MODULES = {"api": api, "history": history, "ibd": ibd, "ld": ld, "sfs": sfs}
OF_THE_API = ["check", "compare", "load", "merge", "plot", "report"]
PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in MODULES.items()
    for name in getattr(module, "__all__", OF_THE_API * (module is api))
}


def section(thing, title):
    found = re.search(rf"^{title}:\n((?: .*\n?|\n)*)", inspect.getdoc(thing) or "", re.MULTILINE)
    return found[1] if found else ""


def is_made_by_users(thing):
    """Stats and results come from calls, so their fields are not arguments."""
    return not inspect.isclass(thing) or not (hasattr(thing, "summary") or thing is history.Curve)


def arguments(thing):
    for name, parameter in inspect.signature(thing).parameters.items():
        yield name
        if get_origin(parameter.annotation) is Unpack:
            own = get_type_hints(get_args(parameter.annotation)[0])
            yield from own.keys() - get_type_hints(FitOptions).keys()


def lacks(thing):
    described = section(thing, "Args")
    found = [
        f"the argument {name}"
        for name in (arguments(thing) if is_made_by_users(thing) else ())
        if not re.search(rf"^    \**{name}:|`{name}`", described, re.MULTILINE)
    ]
    needed = ["Examples"]
    needed += ["Returns"] * (
        inspect.isfunction(thing) and thing.__annotations__["return"] is not None
    )
    needed += ["Attributes"] * (not is_made_by_users(thing))
    return found + [title for title in needed if not section(thing, title)]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_and_result_is_described(name):
    assert lacks(PUBLIC[name]) == []


@pytest.mark.parametrize("name", PUBLIC)
def test_every_example_runs(name, demo, monkeypatch):
    """In a copy of the demo's folder."""
    monkeypatch.chdir(demo)
    names, printed = MODULES | {"coalscope": coalscope, "np": np}, []
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=printed.append)
    pyplot.close("all")
    assert not outcome.failed, "".join(printed)


@pytest.mark.parametrize("name", [x for x in PUBLIC if inspect.isfunction(PUBLIC[x])])
def test_an_unknown_keyword_is_named(name):
    with pytest.raises((coalscope.InputError, TypeError), match=r"keyword.* '?colour"):
        PUBLIC[name](colour="red")
