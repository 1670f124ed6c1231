"""How every script here states a figure."""


def show(what: str, value: float, unit: str, *, at_most: float = 0, at_least: float = 0) -> bool:
    """Print a figure against its target, and say whether it meets it."""
    met = value >= at_least if at_least else value <= at_most
    target = f"at least {at_least:,g}" if at_least else f"at most {round(at_most, 3):,g}"
    print(f"{what:<58} {value:>10,.2f} {unit:<7} {target:<15} {'ok' if met else 'MISSED'}")
    return met
