"""The table of commands, and what they all share: `--json`, and how bad input is told."""

import inspect
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from engine.cli.memory import tune_memory
from engine.cli.output import Report, console
from engine.errors import InputError

COMMANDS = {  # name: the module of engine.cli and its function, and its line in the list
    "train": ("train:train", "Train a model."),
    "resume": ("train:resume", "Continue a run to its end."),
    "describe": ("describe:describe", "Show a model's layers, parameters and arithmetic."),
    "data": ("data:data", "Show how data is read, split and tokenised."),
    "eval": ("evaluate:evaluate", "Score a model on held-out data."),
    "generate": ("generate:generate", "Continue a text, answer a message or translate."),
    "predict": ("predict:predict", "Classify a text or an image, or fill a mask."),
    "attention": ("attention:attention", "Save every head's attention."),
    "fewshot": ("fewshot:fewshot", "Measure learning from examples in the prompt."),
    "export": ("export:export", "Write a model in another format."),
    "finetune": ("export:finetune", "Write a recipe that fine-tunes a model."),
    "runs": ("runs:runs", "List your runs."),
    "steer": ("runs:steer", "Pause, stop, save or change a run as it trains."),
    "fork": ("runs:fork", "Train on from a checkpoint, with other settings."),
    "experiment": ("experiment:experiment", "Run an experiment and report what it measured."),
    "sweep": ("queue:sweep", "Queue a run for each combination of settings."),
    "queue add": ("queue:add", "Put a run at the end of the queue."),
    "queue list": ("queue:show", "List the runs that train and wait."),
    "queue remove": ("queue:remove", "Take a run out of the queue."),
    "queue run": ("queue:work", "Work through the queue here."),
    "doctor": ("doctor:doctor", "Check this machine."),
}
GROUPS = {"queue": "Train runs one after another, even with the window closed."}
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, then exit with its status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # a windowed build has no console
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    tune_memory()
    wanted = next((word for word in arguments if not word.startswith("-")), "")
    build_app(wanted)(arguments, prog_name="transformer-studio")


def build_app(wanted: str) -> typer.Typer:
    """Only the wanted command's module is imported. The others are there to be listed."""
    app = _group("Build, train, inspect and prompt transformers.")
    groups = {"": app} | {name: _group(text) for name, text in GROUPS.items()}
    for name, (place, summary) in COMMANDS.items():
        group, _, last = name.rpartition(" ")
        register = groups[group].command(last, short_help=summary)
        if (group or last) == wanted:
            module, function = place.split(":")
            register(_reporting(getattr(import_module(f"engine.cli.{module}"), function)))
        else:
            register(lambda: None)
    for name in GROUPS:
        app.add_typer(groups[name], name=name)
    return app


def _group(text: str) -> typer.Typer:
    return typer.Typer(
        help=text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _reporting(command: Callable[..., Report | None]) -> Callable[..., None]:
    """The command with a `--json` option. With it, all else that is printed goes to stderr."""

    def run(as_json: bool = False, **arguments: Any) -> None:
        try:
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                report = command(**arguments)
        except InputError as error:
            _refuse(str(error), as_json)
        except OSError as error:
            named = error.filename and error.strerror
            _refuse(f"{error.filename}: {error.strerror}." if named else str(error), as_json)
        if report is None:
            return
        if as_json:
            _print_json(report.figures)
        else:
            report.show()
        raise typer.Exit(report.status)

    own = inspect.signature(command, eval_str=True).parameters.values()
    option = inspect.Parameter(
        "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson
    )
    signature = inspect.Signature([*own, option])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    run.__doc__ = command.__doc__
    return run


def _refuse(message: str, as_json: bool) -> NoReturn:
    console(stderr=True).print(f"Error: {message}", style="red", soft_wrap=True)
    if as_json:
        _print_json({"error": message})
    raise typer.Exit(1)


def _print_json(figures: dict[str, Any]) -> None:
    from engine.runs.files import to_json  # here, so that --help need not load the recipes

    print(to_json(figures))
