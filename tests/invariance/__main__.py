import sys
import traceback

from logitkit.engine.kernels import tiers

from .cases import draw
from .compare import differences

tiers.mode = "never"
seeds, failures = range(*map(int, sys.argv[1:3])), 0
for seed in seeds:
    try:
        found = differences(seed, *map(int, sys.argv[3:]))
    except Exception:
        found = ["".join(traceback.format_exc().splitlines(keepends=True)[-9:])]
    if found:
        failures += 1
        print(seed, draw(seed).formula, draw(seed).options, *found[:6], sep="\n    ", flush=True)
print(f"{failures} of {len(seeds)} failed")
