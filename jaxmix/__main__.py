"""`python -m jaxmix`."""

from jaxmix._cli.process import run

run()
