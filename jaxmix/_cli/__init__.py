"""The `jaxmix` command. Results go to standard output, and bad input exits with status 2."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    from jaxmix._cli.commands import app  # late, so that Ctrl-C is already handled

    try:
        app(arguments, prog_name="jaxmix", windows_expand_args=False)
    except (ValueError, OSError, MemoryError) as error:
        from jaxmix._cli.terminal import note

        cause = f"there is not enough memory. {error}" if isinstance(error, MemoryError) else error
        note(f"Error: {cause}")
        sys.exit(2)
