"""The command as a process of its own: settings that `main` alone must not make."""

import gc
import io
import os
import signal
import socket
import sys
import threading
import warnings

from jaxmix._cli import main
from jaxmix._cli.cache import use_cache
from jaxmix._core.files import drafts

_SHOW_CURSOR = b"\x1b[?25h\n"


def run() -> None:
    _exit_on_signals()
    use_cache()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing and tracing make millions of lasting objects, which the collector would keep
    # searching, and search again at exit.
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


def _exit_on_signals() -> None:
    """Python's own handler would wait for XLA to return, so a thread hears the signal instead."""
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    heard = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    for number in heard:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        while (number := receiver.recv(1)[0]) not in heard:
            pass
        try:
            for draft in drafts.copy():
                draft.unlink(missing_ok=True)
            if os.isatty(2):  # a progress bar hides the cursor
                os.write(2, _SHOW_CURSOR)
        finally:
            os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()
