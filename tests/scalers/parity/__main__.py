"""Point jobtide and another operator at the same servers, and compare what they read and ask.

Exits with 1 if a difference is not declared, or if a declared one no longer shows.
"""

import argparse
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.crd_files import crds_in


class Run:
    """A plugin of pytest, whose fixtures start the harnesses' servers."""

    __name__ = "parity"

    def __init__(self, options):
        self.options, self.results = options, []

    def pytest_generate_tests(self, metafunc):
        from tests.scalers.parity.kinds import kinds

        chosen, wanted = kinds(self.options.types), set(self.options.types)
        if unknown := wanted - {name for kind in chosen for name in (kind.type, kind.__name__)}:
            pytest.exit(f"no type or harness is called {min(unknown)!r}", returncode=2)
        metafunc.parametrize("kind", chosen, ids=[kind.__name__ for kind in chosen])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.scalers.parity", description=__doc__)
    add = parser.add_argument
    add("types", nargs="*", metavar="TYPE", help="a trigger's type or a harness; by default, all")
    command = "the other operator; {certs} becomes a folder of certificates, {port} a free port"
    add("--beside", type=shlex.split, required=True, metavar="COMMAND", help=command)
    add("--crds", type=crds_in, required=True, metavar="FOLDER", help="its CRDs, as *.yaml files")
    add("--verbose", "-v", action="store_true", help="print every reading and request")
    add("--keep", type=Path, metavar="FOLDER", help="keep the logs in this folder, emptied first")
    run = Run(parser.parse_args())
    flags = ["-q", "-s", "-rs", "--tb=short", "--timeout=600", "-p", "no:cacheprovider"]
    flags += [f"--basetemp={run.options.keep}"] if run.options.keep else []
    status = pytest.main([str(Path(__file__).with_name("run.py")), *flags], [run])

    from tests.scalers.parity.table import table

    print(f"\n{table(run.results)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
