"""`jm.save` and `jm.load`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxmix._core.files import replacing
from jaxmix._saving import archive


def save(path: str | os.PathLike[str], fit: Any) -> None:
    """Keep a fit or a mixture of any family, with its labels, in a file that `load` reads.

    The file is a NumPy `.npz` archive with no pickle in it, whatever its name. It replaces an
    older one only once it is complete.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"the path comes first, as in save('fit.npz', fit), not a {type(path)}")
    arrays: dict[str, Any] = archive.packed(fit)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str], *, replicates: bool = False) -> Any:
    """What `save` kept in a file, or the table of the study in a folder.

    A study's table has every condition, from the chunks that are finished, and needs none of the
    study's code. `replicates=True` gives the rows that it kept instead.
    """
    if Path(path).is_dir():
        from jaxmix._inference.study.folder import Folder  # imports Polars

        return Folder(path).table(replicates)
    if replicates and Path(path).exists():
        raise ValueError(f"{path} is a file, and only a study's folder has replicates")
    return archive.read(path)
