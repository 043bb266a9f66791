"""Runs the named unittest modules and prints each outcome that is not a pass, and the counts."""

import contextlib
import sys
import unittest

import numpy

if __name__ == "__main__":
    numpy.row_stack = numpy.vstack  # numba-cuda's compiler uses a name that NumPy has dropped
    with contextlib.redirect_stdout(sys.stderr):
        result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]))
    # A test that fails plainly too says nothing about the preload, so failures are compared, not fatal.
    others = {"failed": result.failures + result.errors, "skipped": result.skipped}
    for outcome, tests in others.items():
        for test, _ in tests:
            print(outcome, test.id())
    print(
        result.testsRun, "tests,", ", ".join(f"{len(tests)} {outcome}" for outcome, tests in others.items())
    )
    mostly_passed = result.testsRun > 2 * sum(len(tests) for tests in others.values())
    sys.exit(0 if mostly_passed else 1)
