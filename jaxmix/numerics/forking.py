"""A fork copies none of XLA's threads, so a child that used them would wait for ever."""

import os

from jax._src.xla_bridge import backends_are_initialized  # any public way would start one

_state = {"started": False, "unusable": False}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _state.update(started=backends_are_initialized()),
        after_in_child=lambda: _state.update(unusable=_state["started"]),
    )


def is_unusable() -> bool:
    return _state["unusable"]


def check() -> None:
    if is_unusable():
        raise RuntimeError(
            "JAX cannot run in a process that was forked after it started. Start workers with "
            'spawn: multiprocessing.get_context("spawn").Pool(), or '
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")).'
        )
