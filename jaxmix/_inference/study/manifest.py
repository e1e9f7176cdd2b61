"""What a folder remembers of its study, and whether another call is of the same one."""

import importlib.metadata
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmix._core.fingerprint import describe, fingerprint
from jaxmix._inference.study.checksums import digest
from jaxmix._inference.study.chunks import Task
from jaxmix._inference.study.design import Condition, Label

FORMAT = 2
NAME = "manifest.json"
Manifest = dict[str, Any]

_FIELDS = {"jaxmix", "jax", "seed", "version", "n_replicates", "design", "conditions"}


def _distinct(labels: Iterable[Label]) -> list[Label]:
    """In the order of their first appearance. 1, 1.0 and True are three labels."""
    return list({repr(label): label for label in labels}.values())


def _digest(task: Task) -> str:
    # Host code has no program to hold its static values.
    program = task.experiment.identity or [
        x if isinstance(x, np.ndarray | jax.Array) else describe(x)
        for x in jax.tree.leaves(task.experiment.static)
    ]
    return fingerprint(program, jax.tree.leaves(task.values)).digest


def new(grid: list[Condition], tasks: list[Task], count: int, version: str | None) -> Manifest:
    key = tasks[0].key
    return {
        "format": FORMAT,
        "jaxmix": importlib.metadata.version("jaxmix"),
        "jax": jax.__version__,
        "seed": {"algorithm": str(key.algorithm), "words": key.words.tolist()},
        "version": version,
        "n_replicates": count,
        "design": {name: _distinct(x.labels[name] for x in grid) for name in grid[0].labels},
        "conditions": [
            {"labels": condition.labels, "fingerprint": _digest(task)}
            for condition, task in zip(grid, tasks, strict=True)
        ],
    }


def encoded(manifest: Manifest) -> bytes:
    return json.dumps(manifest | {"checksum": digest(manifest).hex()}, indent=1).encode() + b"\n"


def read(folder: Path) -> Manifest:
    path = folder / NAME
    if not path.is_file():
        raise ValueError(f"{folder} is not a study folder: it has no {NAME}")
    damaged = ValueError(
        f"{path} is damaged, or is not the manifest of a study. Restore it from a copy, or run "
        "the study in another folder."
    )
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        written, _ = manifest["format"], manifest["jaxmix"]
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if isinstance(written, int) and written > FORMAT:
        raise ValueError(f"{folder} has format {written}, which needs a later jaxmix")
    checksum = manifest.pop("checksum", None)
    expected = None if written == 1 else digest(manifest).hex()
    if checksum != expected or not manifest.keys() >= _FIELDS:
        raise damaged
    return manifest


def by_name(manifest: Manifest) -> dict[str, Any]:
    """The conditions in order, each under a name that the order of the factors does not change."""
    return {
        json.dumps(condition["labels"], sort_keys=True, ensure_ascii=False): condition
        for condition in manifest["conditions"]
    }


def joined(folder: Path, wanted: Manifest) -> Manifest:
    """The folder's manifest with the new conditions added, if it is of the same study."""
    stored = read(folder)

    def refuse(reason: str) -> ValueError:
        return ValueError(
            f"{folder} holds a different study: {reason}. Nothing was changed. "
            "Choose another folder; jm.load still reads this one."
        )

    for field in ("seed", "version"):
        if stored[field] != wanted[field]:
            raise refuse(f"its {field} is {stored[field]!r}, not {wanted[field]!r}")
    if stored["design"].keys() != wanted["design"].keys():
        raise refuse(f"its factors are {list(stored['design'])}")
    known, asked = by_name(stored), by_name(wanted)
    if not (shared := [name for name in asked if name in known]):
        advice = "to extend it, keep one of them; one float among integers makes them all floats"
        raise refuse(f"this design has none of its conditions ({advice})")
    for name in shared:
        if known[name]["fingerprint"] != asked[name]["fingerprint"]:
            raise refuse(
                f"the program or its constants have changed for {name} "
                f"(it began with jaxmix {stored['jaxmix']} and JAX {stored['jax']})"
            )
    return stored | {
        "design": {x: _distinct(old + wanted["design"][x]) for x, old in stored["design"].items()},
        "n_replicates": max(stored["n_replicates"], wanted["n_replicates"]),
        "conditions": stored["conditions"] + [asked[name] for name in asked if name not in known],
    }
