import argparse
import compileall
from importlib import import_module

import logitkit

SUITES = [
    "first",
    "exact",
    "descent",
    "inference",
    "many",
    "absorbed",
    "scorecards",
    "penalties",
    "scale",
    "clicks",
    "everyday",
    "shipping",
    "checks",
]

parser = argparse.ArgumentParser("python -m benchmarks", description="Time logitkit beside its peers.")
parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {SUITES} or gpu; by default all but that")
parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="run only these workloads")
parser.add_argument("--peers", nargs="+", metavar="PEER", help="time only the peers whose names contain one of these")
parser.add_argument("--seed", type=int, default=0, help="above 0: other data, of slightly other shapes")
arguments = parser.parse_args()
compileall.compile_dir(logitkit.__path__[0], quiet=1)  # As pip has done for the peers.
logitkit.warm_up()
for suite in arguments.suites:
    print(f"\n## {suite}\n")
    import_module(f"benchmarks.{suite}").run(arguments)
