"""Tells the user what is left to PyTorch, and why."""

from collections import Counter

from torch import fx

from tensorc.torch._region import log
from tensorc.torch._roles import Roles


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def report_roles(name: str, partitioned: fx.Graph, roles: Roles) -> None:
    regions = [node.meta["region"] for node in partitioned.nodes if "region" in node.meta]
    taken = _counted(len({node for region in regions for node in region.body}), "op")
    lines = [f"{name}: {taken} in {_counted(len(regions), 'region')}, and {len(roles.reasons)} left to PyTorch"]
    left = Counter((node.target, reason) for node, reason in roles.reasons.items())
    lines += (f"  {count} of {target}: {reason}" for (target, reason), count in left.items())
    log.info("\n".join(lines))
