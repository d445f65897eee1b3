"""Writes a page for each public name, so that a new name needs no edit here."""

import functools
import inspect
import re
from pathlib import Path
from typing import Any

import keras

import keras_topk
from keras_topk import functional


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith("keras_topk")


def own_members(cls: type) -> dict[str, Any]:
    """The public methods and properties that our classes define, without those of Keras's."""
    members = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, functools.cached_property):
                member = member.func
            elif isinstance(member, classmethod | staticmethod):
                member = member.__func__
            if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
                members[name] = member
    return members


def returned_classes(thing: Any) -> set[type]:
    """Our classes that are named in the return annotations of a function or a class's methods."""
    functions = own_members(thing).values() if inspect.isclass(thing) else [thing]
    found = set()
    for function in map(inspect.unwrap, functions):
        for word in re.findall(r"\w+", str(function.__annotations__.get("return"))):
            named = function.__globals__.get(word)
            if inspect.isclass(named) and is_ours(named):
                found.add(named)
    return found


def section_of(thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, keras.metrics.Metric):
        wraps_a_metric = "metric" in inspect.signature(thing.__init__).parameters
        return "Breakdowns and wrappers" if wraps_a_metric else "Metrics"
    if thing.__module__.startswith("keras_topk.report"):
        return "Reports and comparisons"
    return "Inputs and evaluation"


@functools.cache
def sections() -> dict[str, dict[str, Any]]:
    """For each section of the API's index, its classes and functions by their dotted names."""
    public = {
        f"keras_topk.{name}": getattr(keras_topk, name)
        for name in sorted(keras_topk.__all__)
        if callable(getattr(keras_topk, name))
    }
    titles = (
        "Metrics",
        "Breakdowns and wrappers",
        "Reports and comparisons",
        "Inputs and evaluation",
    )
    found = {
        title: {name: thing for name, thing in public.items() if section_of(thing) == title}
        for title in titles
    }
    returned = set().union(*map(returned_classes, public.values())) - set(public.values())
    found["Returned objects"] = {
        f"{cls.__module__}.{cls.__name__}": cls
        for cls in sorted(returned, key=lambda cls: cls.__name__)
    }
    found["Row functions"] = {
        f"{functional.__name__}.{name}": function
        for name, function in inspect.getmembers(functional, inspect.isfunction)
        if function.__module__ == functional.__name__ and not name.startswith("_")
    }
    return found


def title_of(dotted_name: str, thing: Any) -> str:
    if thing.__module__ == functional.__name__:
        return dotted_name.removeprefix("keras_topk.")
    return thing.__name__


def page(dotted_name: str, thing: Any) -> str:
    """The page of one class or function, in reStructuredText, which is what autodoc writes."""
    title = title_of(dotted_name, thing)
    module, _, name = dotted_name.rpartition(".")
    lines = [title, "=" * len(title), "", f".. currentmodule:: {module}", ""]
    if not inspect.isclass(thing):
        return "\n".join([*lines, f".. autofunction:: {name}", ""])

    # Some classes, such as Report, are made by the library and have no public constructor.
    arguments = inspect.signature(thing).parameters
    is_made_by_users = not any(argument.startswith("_") for argument in arguments)
    lines.append(f".. autoclass:: {name}" if is_made_by_users else f".. autoclass:: {name}()")
    # Class methods come first, because they are how such a class is made.
    members = sorted(
        own_members(thing), key=lambda member: not inspect.ismethod(getattr(thing, member))
    )
    for member in members:
        kind = "method" if callable(getattr(thing, member)) else "property"
        lines += ["", f"   .. auto{kind}:: {member}"]
    return "\n".join([*lines, ""])


def write(sources: Path) -> str:
    """Writes the pages into `sources`/api, and returns the Markdown that lists them."""
    (sources / "api").mkdir()
    index = []
    for title, things in sections().items():
        index.append(f"\n## {title}\n\n| Name | Purpose |\n|---|---|")
        pages = []
        for dotted_name, thing in things.items():
            name = title_of(dotted_name, thing)
            (sources / "api" / f"{name}.rst").write_text(page(dotted_name, thing), "utf-8")
            summary = " ".join(thing.__doc__.split("\n\n")[0].split()).replace("|", r"\|")
            index.append(f"| [`{thing.__name__}`](api/{name}.rst) | {summary} |")
            pages.append(f"api/{name}")
        index.extend(["\n```{toctree}\n:hidden:\n", *pages, "```\n"])
    return "\n".join(index)
