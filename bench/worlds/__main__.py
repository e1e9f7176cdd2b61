"""`python -m bench.worlds SEED`: judge each stratum on the worlds SEED, SEED + 1, and so on.

To replay one world, give its seed and stratum with `--worlds 1`.
"""

import argparse
import importlib
import pkgutil
import sys
import tempfile

import jax

import bench.worlds
from bench.worlds.judge import generator, report


def strata(prefixes):
    """The name, judge and targets of each stratum that begins with one of `prefixes`."""
    families = tuple(prefix.split("/")[0] for prefix in prefixes)
    for _, family, _ in pkgutil.iter_modules(bench.worlds.__path__):
        if family != "__main__" and family.startswith(families):
            module = importlib.import_module(f"bench.worlds.{family}")
            for name, judge in getattr(module, "STRATA", {}).items():
                if (stratum := f"{family}/{name}").startswith(prefixes):
                    yield stratum, judge, module.TARGETS


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.worlds", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("names", nargs="*", help="beginnings of FAMILY/STRATUM; all by default")
    parser.add_argument("--worlds", type=int, default=10, help="in each stratum")
    parser.add_argument("--worst", type=int, default=2, help="worlds to list for each target")
    options = parser.parse_args()
    if not (chosen := list(strata(tuple(options.names or [""])))):
        parser.error(f"no stratum begins with {' or '.join(options.names)}")
    seeds, missed = range(options.seed, options.seed + options.worlds), []
    for stratum, judge, targets in chosen:
        verdicts = {seed: judge(generator(stratum, seed)) for seed in seeds}
        if not report(stratum, verdicts, targets, options.worst):
            missed.append(stratum)
        sys.stdout.flush()
    sys.exit(f"Targets were missed in {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    # Worlds have more shapes than a process keeps programs for.
    with tempfile.TemporaryDirectory() as cache:
        if not jax.config.jax_compilation_cache_dir:
            jax.config.update("jax_compilation_cache_dir", cache)
        main()
