import argparse
from importlib import import_module

SUITES = ["exact", "descent", "inference", "penalties", "scale", "everyday", "checks"]

parser = argparse.ArgumentParser("python -m benchmarks", description="Time logitkit beside its peers.")
parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {SUITES} or gpu; by default all but that")
parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="run only these workloads")
parser.add_argument("--peers", nargs="+", metavar="PEER", help="time only the peers whose names contain one of these")
parser.add_argument("--seed", type=int, default=0, help="above 0: other data, of slightly other shapes")
arguments = parser.parse_args()
for suite in arguments.suites:
    print(f"\n## {suite}\n")
    import_module(f"benchmarks.{suite}").run(arguments)
