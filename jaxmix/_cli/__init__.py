"""The `jaxmix` command. Results go to standard output, and bad input exits with status 2."""

import sys
from collections.abc import Sequence

import typer

from jaxmix._cli import coins, dice, gaussians, study

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("coins")(coins.command)
app.command("dice")(dice.command)
app.command("gaussians")(gaussians.command)
app.command("study")(study.command)


@app.callback()
def _about() -> None:
    """Learn mixtures when each individual is seen only a few times."""


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="jaxmix")
    except (ValueError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
