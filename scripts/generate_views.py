"""Checks the views of call_views.py against the prototypes, and writes them as C++."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from call_views import VIEWS, View

if TYPE_CHECKING:
    from generate_api import Function

FIELD = re.compile(r"(mutable )?(\w+)(?:=([\w|]+))?(\?)?(?:@(\S+))?(?:: (.+))?")


def accessors(field: str, calls: list[Function]) -> list[str]:
    """Where the calls differ in a field's place, each one's row gets the number of its parameter."""
    parts = FIELD.fullmatch(field)
    assert parts, field
    mutable, name, others, optional, only, kind = parts.groups()
    wanted = set((others or name).split("|"))
    found = [
        next((each for each in call.parameters if wanted & {each.name, *re.findall(r"\w+", each.type)}), None)
        if re.fullmatch(only or ".*", call.base)
        else None
        for call in calls
    ]
    present = [each for each in found if each]
    types = {each.type for each in present}
    if not present or (len(present) < len(calls) and not (optional or only)) or (len(types) > 1 and not kind):
        raise ValueError(f"`{field}` does not fit all of {[call.name for call in calls]}: {types}")
    kind = kind or types.pop()
    if len(present) == len(calls) and len({(each.word, each.kind == "natural") for each in present}) == 1:
        word, value, lines = str(present[0].word), f"words().read<{kind}>({present[0].word})", []
    else:
        slot = len(calls[0].places)
        for call, each in zip(calls, found):
            call.places.append(call.parameters.index(each) if each else -1)
        word, value = f"word_at({slot})", f"value_at<{kind}>({slot})"
        lines = [f"bool has_{name}() const {{ return has({slot}); }}"]
    lines.append(f"{kind} {name}() const {{ return {value}; }}")
    if mutable:
        lines.append(f"void set_{name}({kind} value) const {{ words().write({word}, value); }}")
    return lines


def declare(view: View, functions: list[Function]) -> list[str]:
    calls = []
    for group, pattern in view.groups.items():
        members = [each for each in functions if re.fullmatch(pattern, each.base) and not each.obsolete]
        if not members or any(each.group != "none" for each in members):
            raise ValueError(f"{group} has no calls, or has some of another group")
        for each in members:
            each.group = group
        calls += members
    body = [line for field in view.fields for line in accessors(field, calls)]
    tag = "static constexpr Group kGroup = Group::{};".format
    if view.name in view.groups:
        return [f"struct {view.name} : View {{", tag(view.name), *body, "};"]
    groups = [f"struct {group} : {view.name} {{ {tag(group)} }};" for group in view.groups]
    return [f"struct {view.name} : View {{", *body, "};", *groups]


def views(functions: list[Function]) -> str:
    """Also gives each function its group and places."""
    groups = ", ".join(group for view in VIEWS for group in view.groups)
    lines = [line for view in VIEWS for line in declare(view, functions)]
    return "\n".join(
        [f"enum class Group : std::uint8_t {{ none, {groups} }};", "namespace view {", *lines, "}", ""]
    )
