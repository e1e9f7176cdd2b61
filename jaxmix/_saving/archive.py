"""A fit as named arrays, as docs/results.md describes. Every later release must read format 1."""

import importlib.metadata
import json
import operator
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmix import coins, dice, gaussians
from jaxmix._core.results import Fit, Status
from jaxmix._saving import labels
from jaxmix.numerics.precision import is_concrete

FORMAT = 1
Arrays = dict[str, np.ndarray]

# All that a file can ask to be built. Each field has a letter for each axis of its own.
_FAMILIES: dict[str, tuple[Any, dict[str, str]]] = {
    "coins": (coins.Mixture, {"weights": "k", "biases": "k"}),
    "dice": (dice.Mixture, {"weights": "k", "probabilities": "kf"}),
    "segment": (dice.Segment, {"ends": "2f", "positions.weights": "k", "positions.biases": "k"}),
    "gaussians": (gaussians.Mixture, {"weights": "k", "means": "kd", "covariances": "kdd"}),
}


class _LaterFormatError(ValueError):
    pass


def packed(result: Any) -> Arrays:
    mixture = result.mixture if isinstance(result, Fit) else result
    family = next((name for name, (kind, _) in _FAMILIES.items() if type(mixture) is kind), None)
    if family is None:
        raise ValueError(
            "fit must be a fit or a mixture of coins, dice or Gaussians, "
            f"not a {type(mixture).__name__}"
        )
    if not is_concrete(result):
        raise ValueError("a fit cannot be saved under jit or vmap; return it first")
    header = {"format": FORMAT, "jaxmix": importlib.metadata.version("jaxmix"), "family": family}
    fields = {f"mixture.{x}": operator.attrgetter(x)(mixture) for x in _FAMILIES[family][1]}
    if isinstance(result, Fit):
        fields |= {"log_likelihood": result.log_likelihood, "status": result.status}
        fields |= {f"diagnostics.{i}": x for i, x in enumerate(result.diagnostics.values())}
        forms = {}
        for name, given in result.labels.items():
            column = np.asarray(given)
            forms[name] = "json" if column.dtype.hasobject else "array"
            fields[name] = (
                _as_json(labels.encoded(column, name)) if column.dtype.hasobject else column
            )
        header["fit"] = {
            "unidentified": result.unidentified,
            "diagnostics": list(result.diagnostics),
            "labels": forms,
        }
    arrays = {name: np.asarray(x) for name, x in fields.items()} | {"header": _as_json(header)}
    _unpacked(arrays)  # what would not open again is refused now, while the fit is at hand
    return arrays


def read(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                # Plain members cannot swell, so a small file never takes much memory.
                if any(x.compress_type or x.flag_bits & 1 for x in members.infolist()):
                    raise ValueError("it is compressed or encrypted")
                if broken := members.testzip():
                    raise ValueError(f"the checksum of {broken!r} is wrong")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                return _unpacked(arrays)
        except _LaterFormatError as error:
            raise ValueError(f"{path} {error}") from None
        except Exception as error:  # damage surfaces as almost any error of zipfile, NumPy or json
            raise ValueError(f"{path} is damaged, or jm.save did not write it: {error}") from error


def _as_json(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _unpacked(arrays: Mapping[str, Any]) -> Any:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] > FORMAT:
        raise _LaterFormatError(
            f"has format {header['format']}, from jaxmix {header['jaxmix']!r}. "
            f"This release reads formats up to {FORMAT}, so upgrade it."
        )
    kind, axes = _FAMILIES[header["family"]]
    sizes = {"2": 2}
    fields = {x: _numbers(arrays, f"mixture.{x}", own, sizes) for x, own in axes.items()}
    if kind is dice.Segment:
        positions = {x: fields.pop(f"positions.{x}") for x in ("weights", "biases")}
        fields["positions"] = coins.Mixture.unchecked(**positions)
    # A constructor would refuse the failed members of a batch, and round the others anew.
    mixture = kind.unchecked(**fields)
    batch = mixture.batch_shape
    if "fit" not in header:
        return mixture

    likelihood, status = (_numbers(arrays, name) for name in ("log_likelihood", "status"))
    if not batch == likelihood.shape == status.shape or not np.isin(status, list(Status)).all():
        raise ValueError(f"a fit needs a log-likelihood and a known status of shape {batch}")
    names = enumerate(header["fit"]["diagnostics"])
    diagnostics = {name: _numbers(arrays, f"diagnostics.{i}") for i, name in names}
    found = {x: _labels(arrays, x, header["fit"]["labels"].get(x)) for x in ("groups", "items")}
    if found["items"] is not None and found["items"].shape != (sizes.get("f"),):
        raise ValueError("items must have one label for each face")
    if found["groups"] is not None and found["groups"].shape not in (batch[:1], batch[-1:]):
        raise ValueError("groups must have one label for each member of the batch")
    return Fit(mixture, likelihood, status, diagnostics, header["fit"]["unidentified"], **found)


def _numbers(arrays: Mapping[str, Any], name: str, axes: str = "", sizes: Any = None) -> Any:
    """An array whose last `axes` agree with the `sizes` that their letters have had so far."""
    values = arrays[name]
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of real numbers, not of {values.dtype}")
    own = zip(axes[::-1], values.shape[::-1], strict=False)
    if values.ndim < len(axes) or any(sizes.setdefault(x, size) != size for x, size in own):
        raise ValueError(f"{name} has shape {values.shape}, which does not suit the other fields")
    return values


def _labels(arrays: Mapping[str, Any], name: str, form: str | None) -> Any:
    if form == "json":
        return labels.decoded(json.loads(arrays[name].tobytes()))
    return form and arrays[name]
