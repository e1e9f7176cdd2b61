"""`jaxmix study` and its file."""

from pathlib import Path

import polars as pl
import pytest

import jaxmix as jm
from jaxmix._cli import study_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "study.toml"
STUDY = """
family = "coins"
n_replicates = 2000
[design]
m = [100, 1e4]
aperture = 1
[truths."=fair [bold]"]
weights = [1]
biases = [0.5]
[estimators.mean]
k = 1
method = "moments"
"""


@pytest.fixture
def command(cli, tmp_path):
    def run(text, *options):
        (tmp_path / "study.toml").write_text(text)
        return cli("study", tmp_path / "study.toml", "--out", tmp_path / "out", *options)

    return run


def test_a_study_runs_and_guards_its_folder(command, tmp_path):
    figure = tmp_path / "out" / "errors.pdf"
    status, out, _ = command(STUDY, "--table", tmp_path / "table.csv", "--plot", figure)
    assert status == 0
    assert figure.read_bytes().startswith(b"%PDF")
    assert "=fair [bold]" in out
    expected = [0.399 / m**0.5 for m in (100, 10_000)]
    assert jm.load(tmp_path / "out")["error_mean"].to_list() == pytest.approx(expected, rel=0.06)
    assert pl.read_csv(tmp_path / "table.csv")["truth"].to_list() == ["'=fair [bold]"] * 2
    assert command(STUDY)[1] == out
    status, _, errors = command(STUDY.replace("0.5", "0.6"))
    assert status == 2
    assert "different study" in errors


def test_the_example_is_valid():
    design = study_file.read(EXAMPLE).design
    assert list(design["estimator"]) == ["mle", "moments"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("n_replicates", "n_replicate", "unknown key 'n_replicate'; did you mean 'n_replicates'?"),
        ("aperture", "tosses", "[design]: unknown key 'tosses'"),
        ("biases", "means", "unknown key 'means'"),
        ("k = 1", "k = 1\nspeed = 2", "[estimators.mean]: unknown key 'speed'"),
        ("k = 1", "", "the key 'k' is missing"),
        ("k = 1", "k = 1\ntolerance = -1", "tolerance"),
        ("k = 1", "k = 1\nmax_steps = 0", "max_steps"),
        ("k = 1", 'function = "os.system"', "function must be one of"),
        ('"moments"', '"__import__(1)"', "method must be one of"),
        ('"coins"', '["coins"]', "family must be one of"),
        ("[0.5]", "[1.5]", "biases must lie in"),
        ("1e4", "1e30", "past the limit"),
        ("1e4", '"10**4"', "m must be an integer"),
        ("[design]", "[design", "line 4"),
    ],
)
def test_mistakes_are_named(old, new, cause, command, tmp_path):
    status, _, errors = command(STUDY.replace(old, new))
    assert status == 2
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_the_manual(manual, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-16")
    assert manual("study") >= {"results", "results.csv", "errors.png"}
