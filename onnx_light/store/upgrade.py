"""The plans of earlier store versions, in today's shape. The files themselves stay as they are."""

from typing import Any

__all__ = ["upgrade_plan"]


def upgrade_plan(plan: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        _from_one_of_each(plan)
    return plan


def _from_one_of_each(plan: dict[str, Any]) -> None:
    """Version 1 had one thread count, one instruction set and at most one peer."""
    options = plan["options"]
    for name in ("threads", "isa"):
        options[name] = [] if options[name] is None else [options[name]]
    # These three were kept as they had been typed.
    if source := options["query"]["source"]:
        options["query"]["source"] = source.strip().lower()
    options["query"]["dims"] = {
        name: [size] for case in plan["cases"] for name, size in case.get("dims", {}).items()
    }
    baseline, *sets = plan["targets"][0]["sets"]
    options["parameters"] = {name: sorted({each[name] for each in sets}) for name in baseline}
    options["against"] = [
        {"label": label, "name": label}
        if label == options["against"]
        else {"label": label, "name": "native", "environment": options["against"]}
        for label in plan["runtimes"][1:]
    ]
