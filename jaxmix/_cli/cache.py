"""JAX's persistent compilation cache, in a folder that only this user can write to."""

import contextlib
import os
import stat
import warnings
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 256 * 2**20


def use_cache() -> None:
    """Call this before JAX is imported. Without a safe folder, commands just compile each time."""
    if os.environ.get("JAXMIX_NO_CACHE") or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = platformdirs.user_cache_path("jaxmix", appauthor=False).resolve()
        if not _is_private(folder):
            return
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    _mend_on_warning(folder)


def _is_private(folder: Path) -> bool:
    """Entries are machine code, so whoever can write or replace the folder can run code as us."""
    if not hasattr(os, "geteuid"):  # Windows keeps the folder in the user's own profile
        return True
    if folder.exists() and (folder.stat().st_uid != os.geteuid() or folder.stat().st_mode & 0o022):
        return False
    return all(
        above.st_uid in (0, os.geteuid())
        and (above.st_mode & stat.S_ISVTX or not above.st_mode & stat.S_IWOTH)
        for above in (parent.stat() for parent in folder.parents if parent.exists())
    )


def _mend_on_warning(folder: Path) -> None:
    """JAX warns of a damaged entry and compiles again, but never replaces the entry."""
    show = warnings.showwarning

    def mend(message: Warning | str, *details: Any, **more: Any) -> None:
        if "persistent compilation cache entry" not in str(message):
            show(message, *details, **more)
            return
        with contextlib.suppress(OSError):
            for entry in [*folder.glob("*-cache"), *folder.glob("*-atime")]:
                entry.unlink(missing_ok=True)

    warnings.showwarning = mend
