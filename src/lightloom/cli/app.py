"""The entry point: finds the commands, and turns refusals into one line and an exit status."""

import ast
import gc
import io
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Container
from importlib import import_module
from pathlib import Path
from threading import Timer
from traceback import walk_stack
from types import FrameType
from typing import Any

import typer
from typer.core import TyperGroup

from lightloom.base.errors import CheckError, InputError, printable
from lightloom.base.outputs import batch
from lightloom.base.provenance import invoked_with
from lightloom.cli import commands

_AUDIENCES = {
    "Architects: which fabric should we build?": ("run", "design", "sweep", "reserve"),
    "Collectives engineers: how should the circuits change?": (
        *("plan", "simulate", "calibrate", "moe", "check", "export", "execute"),
    ),
    "Operators: what is failing, and will training survive?": (
        "triage",
        "diagnose",
        "watch",
        "steer",
        "chaos",
    ),
    "Control researchers: can a controller be trusted?": ("thermal", "train", "verify"),
}


class _ByAudience(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        placed = {name for names in _AUDIENCES.values() for name in names}
        others = tuple(name for name in self.commands if name not in placed)
        width = max(map(len, self.commands), default=0)
        for title, names in (_AUDIENCES | {"Others": others}).items():
            listed = [(name.ljust(width), self.commands[name]) for name in names if name in self.commands]
            if listed:
                formatter.write(f"\n{title}\n")
                with formatter.indentation():
                    formatter.write_dl([(name, command.get_short_help_str(200)) for name, command in listed])


def build_app(loaded: Container[str] | None = None) -> typer.Typer:
    """Commands that are not among `loaded` are only listed, which saves the time to import them."""
    app = typer.Typer(
        cls=_ByAudience, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(invoke_without_command=True)(_lightloom)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    wanted = [name for name in names if loaded is None or name in loaded]
    for name in wanted:
        command = import_module(f"{commands.__name__}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    for name in [] if wanted else names:
        app.command(name, short_help=_summary(name))(lambda: None)
    return app


def _summary(name: str) -> str:
    """The first line of the docstring of a module's `command`, or for a group that of the module."""
    module = ast.parse(Path(commands.__path__[0], f"{name}.py").read_bytes())
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "command")
    return str(ast.get_docstring(next(functions, module))).splitlines()[0]


def _lightloom(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Print the version.")
) -> None:
    """Plan, simulate and protect optical fabrics for AI training. Start with `lightloom run`."""
    if version:
        from importlib import metadata

        print(metadata.version("lightloom"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run_cli(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with batch() as files, invoked_with(arguments):
            status = _status(arguments)
            if status > 1:
                files.discard()
        return status
    except typer.TyperException as error:
        return _refuse(f"{error.format_message()} See --help.", 2)
    except InputError as error:
        return _refuse(str(error), 2)
    except MemoryError:
        return _refuse("ran out of memory. Give a smaller input, or use a larger machine.", 2)
    except (typer.Abort, KeyboardInterrupt):
        return 130


def _status(arguments: list[str]) -> int:
    """A failed check keeps its outputs, since they show what failed. So does a closed pipe."""
    try:
        return (
            build_app([word for word in arguments if not word.startswith("-")][:1])(
                arguments, prog_name="lightloom", standalone_mode=False
            )
            or 0
        )
    except CheckError as error:
        return _refuse(str(error), 1)
    except SystemExit as stop:  # Typer's answer to a closed pipe
        return int(stop.code or 0)


def _refuse(message: str, status: int) -> int:
    print("lightloom:", printable(message), file=sys.stderr)
    return status


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raised while Numba wraps a kernel's results, Ctrl-C is lost and leaves them corrupt. So it waits."""
    if not any(caller.f_code.co_name == "_numba_unpickle" for caller, _ in walk_stack(frame)):
        raise KeyboardInterrupt
    Timer(0.01, os.kill, (os.getpid(), number)).start()


def main() -> None:
    gc.set_threshold(50_000)  # importing the libraries makes many objects and no garbage
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    warnings.formatwarning = lambda message, *_, **__: f"lightloom: warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = run_cli(sys.argv[1:])
        print(end="", flush=True)
    except OSError as error:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 1 if isinstance(error, BrokenPipeError) else _refuse(str(error), 2)
    gc.freeze()  # spares the interpreter a last search through them as it exits
    sys.exit(status)
