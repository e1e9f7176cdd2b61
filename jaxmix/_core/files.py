"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

drafts: set[Path] = set()
"""The files being written, for a process that must tidy up without unwinding its stack."""


@contextmanager
def replacing(path: str | os.PathLike[str], draft: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once it is complete and on the disk.

    Until then it is called `draft`: by default, a new hidden name in the same folder.
    """
    target = Path(path)
    if target.exists() and not target.is_file():  # renaming would destroy a pipe or a device
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = draft or target.with_name(f".jaxmix-{uuid.uuid4().hex}")
    drafts.add(draft)
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
        drafts.discard(draft)
