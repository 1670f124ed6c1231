"""No flag drops a value in silence."""

from typing import Any

from onnx_light.errors import UsageError

__all__ = ["refuse_repeats"]


def refuse_repeats(command: Any) -> None:
    """Make each option that takes one value, here and in subcommands, refuse a different one."""
    for child in getattr(command, "commands", {}).values():
        refuse_repeats(child)
    make_parser = command.make_parser

    def make_watchful_parser(context: Any) -> Any:
        parser = make_parser(context)
        for option in {*parser._long_opt.values(), *parser._short_opt.values()}:
            if option.action in ("store", "store_const"):
                option.process = _watched(option, option.process)
        return parser

    command.make_parser = make_watchful_parser


def _watched(option: Any, process: Any) -> Any:
    def watched(value: Any, state: Any) -> None:
        earlier = state.opts.get(option.dest)
        process(value, state)
        if earlier not in (None, state.opts[option.dest]):
            flag = " or ".join([option.obj.opts[0], *option.obj.secondary_opts])
            raise UsageError(f"{flag} is given twice, with different values. Give it once.")

    return watched
