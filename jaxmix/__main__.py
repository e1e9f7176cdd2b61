"""`python -m jaxmix`."""

from jaxmix._cli import main

main()
