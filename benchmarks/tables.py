"""Benchmarks that print Markdown tables."""

import argparse
import logging
import time

import numpy as np


def table(*names):
    """Prints a header, and returns the function that prints each row."""
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")
    return lambda *cells: print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def rounded(number):
    """Two significant digits, with no exponent."""
    return np.format_float_positional(number, 2, fractional=False, trim="-")


def timed(call):
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return call(), time.process_time() - start


def run(description, *parts):
    """Runs the parts that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="PART", help=", ".join(by_name))
    logging.disable(logging.WARNING)
    for name in parser.parse_args().names or by_name:
        print(f"\n{by_name[name].__doc__}")
        by_name[name]()
