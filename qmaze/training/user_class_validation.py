"""Reject a user's class that lacks its required method or shadows a name that qmaze uses."""

import inspect
from annotationlib import Format
from types import FunctionType

from qmaze.agents.base import Agent
from qmaze.agents.policy import Policy
from qmaze.agents.tabular import Algorithm
from qmaze.errors import InputError
from qmaze.jit.code_snapshot import get_class_members, is_defined_in_qmaze
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct


def get_inherited_members(owner: type) -> dict[str, object]:
    """Return the members that `owner` inherits from qmaze's classes."""
    return get_class_members(next(base for base in owner.__mro__ if is_defined_in_qmaze(base)))


def make_name_conflict_error(owner: type, name: str) -> InputError:
    return InputError(
        f"{owner.__name__} cannot have its own {name}: the name is reserved. Rename it."
    )


def validate_class(owner: type) -> None:
    members = get_class_members(owner)
    for name, method in get_inherited_members(owner).items():
        if isinstance(method, FunctionType) and members[name] is not method:
            validate_override(owner, name, method)
    if members.get("choose") is Policy.choose:
        raise InputError(f"{owner.__name__} has no method called choose(self, agent, state).")
    if members.get("rule") is Algorithm.rule and members["update"] is Algorithm.update:
        raise InputError(
            f"{owner.__name__} has no method called rule(self, state, action, reward, "
            "next_state), which learns from one transition."
        )


def validate_override(owner: type, name: str, method: FunctionType) -> None:
    override = getattr(owner, name)
    if not callable(override):
        raise make_name_conflict_error(owner, name)
    if not isinstance(get_class_members(owner)[name], FunctionType):
        return  # such as a static method, which has no `self`
    parameters = list(inspect.signature(method, annotation_format=Format.STRING).parameters)
    try:
        inspect.signature(override, annotation_format=Format.STRING).bind(*parameters)
    except TypeError:
        raise InputError(
            f"{owner.__name__}.{name} must take ({', '.join(parameters)}), the arguments that "
            "qmaze passes. If it is a helper of your own, rename it."
        ) from None


def validate_attributes(agent: Agent) -> None:
    """Check the instance attributes that `prepare` has created."""
    structs: list[Struct] = [agent]
    if not isinstance(agent.rng, RandomGenerator):
        raise make_name_conflict_error(type(agent), "rng")
    if isinstance(agent, Algorithm):
        if not isinstance(agent.policy, Policy):
            raise make_name_conflict_error(type(agent), "policy")
        structs.append(agent.policy)
    for struct in structs:
        for name, member in get_inherited_members(type(struct)).items():
            if name in vars(struct) and (isinstance(member, FunctionType) or hasattr(Struct, name)):
                raise make_name_conflict_error(type(struct), name)
