"""Checks a step's parameters against those that its block declares."""

import re
from collections.abc import Mapping
from typing import Any

from core.datasets.blocks.manifest import Parameter
from core.datasets.blocks.registry import RegisteredBlock
from core.errors import RequestError, suggest
from core.templates import SECRET, as_text, secrets_in

SLOT = re.compile(r"(?<![{$])\{([A-Za-z_][\w-]*)\}")
"""A place in a plain command for a path or a parameter, such as `{in_file}` or `{rate}`."""
AUTOMATIC_SLOTS = {"in_file", "in_dir", "out_dir", "metadata"}

_TRUTH = {"true": "1", "1": "1", "false": "0", "0": "0"}


def slots_of(block: RegisteredBlock) -> list[str]:
    return list(dict.fromkeys(name for word in block.command for name in SLOT.findall(word)))


def declared_parameters(block: RegisteredBlock) -> list[Parameter]:
    known = {parameter.param for parameter in block.manifest.parameters} | AUTOMATIC_SLOTS
    own = [Parameter(param=name, type="string") for name in slots_of(block) if name not in known]
    return [*block.manifest.parameters, *own]


def default_of(parameter: Parameter) -> str:
    if parameter.type == "secret":
        return f"{{{{ {SECRET}{parameter.param} }}}}"
    return as_text(parameter.value)


def settle_parameters(block: RegisteredBlock, given: Mapping[str, Any]) -> list[tuple[Parameter, str]]:
    """Each parameter that the block is to get, with its value as the block expects it."""
    # A bare script declares nothing, so whatever the step gives is passed on.
    declared = declared_parameters(block) or [Parameter(param=name, type="string") for name in given]
    names = [parameter.param for parameter in declared]
    if unknown := given.keys() - set(names):
        name = min(unknown)
        raise RequestError(f"The block {block.name} has no parameter {name}.", suggest(name, names))
    values = {each.param: as_text(given.get(each.param, default_of(each))) for each in declared}
    settled = []
    for parameter in declared:
        needed = not parameter.optional and _is_shown(parameter, values)
        if parameter.type == "secret" and not needed and parameter.param not in given:
            continue
        if values[parameter.param] or parameter.allow_empty:
            settled.append((parameter, _checked(block, parameter, values[parameter.param])))
        elif _may_be_empty(parameter, given):
            # Empty is a text, but no number or choice, so for those the script's own default applies.
            if needed and parameter.type == "string":
                settled.append((parameter, ""))
        elif needed and parameter.type != "flag":
            hint = f"Give it a value: under `parameters` in a step, or with --param. {parameter.help or ''}".strip()
            raise RequestError(f"The block {block.name} needs the parameter {parameter.param}.", hint)
    return settled


def _may_be_empty(parameter: Parameter, given: Mapping[str, Any]) -> bool:
    """If its default is empty, it may be left so. A number or a choice needs the step to say that."""
    if parameter.value != "" or parameter.type == "secret":
        return False
    return parameter.type == "string" or parameter.param in given


def _is_shown(parameter: Parameter, values: Mapping[str, str]) -> bool:
    """Nobody can be asked to fill in a field that the block's own form would hide."""
    rule = parameter.show_if
    if not rule:
        return True
    actual, wanted = values.get(rule.get("parameter", ""), ""), as_text(rule.get("value"))
    return (_TRUTH.get(actual, actual) == _TRUTH.get(wanted, wanted)) == (rule.get("operator") != "neq")


def _checked(block: RegisteredBlock, parameter: Parameter, value: str) -> str:
    choices = [as_text(each.get("value") if isinstance(each, dict) else each) for each in parameter.valid]
    problem = None
    if secrets_in(value):
        return value
    if parameter.type in ("boolean", "flag"):
        if value.lower() in _TRUTH:
            return _TRUTH[value.lower()]
        problem = "true or false"
    elif parameter.type == "int" and not re.fullmatch(r"[-+]?[0-9]+", value):
        problem = "a whole number"
    elif parameter.type == "float" and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        problem = "a number"
    elif parameter.type == "select" and choices and value not in choices:
        problem = "one of " + ", ".join(choices)
    if problem:
        message = f"The parameter {parameter.param} of the block {block.name} cannot be {value}."
        raise RequestError(message, f"Give {problem}.")
    return value
