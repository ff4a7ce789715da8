"""Time fits fairly: warmed up, best of several, and each peer in its own process at its loosest adequate tolerance."""

import multiprocessing
import time
import warnings
from typing import NamedTuple

#: A peer is abandoned once one fit takes this many times as long as the best peer's.
PATIENCE = 1.5
FIRST_PEER_SECONDS = 120


class Timing(NamedTuple):
    seconds: float
    #: Whether the fit was accurate enough. If not, `seconds` is how long we waited.
    reached: bool
    tolerance: float | None = None

    def __str__(self):
        return f"{self.seconds:.3g}" if self.reached else f">{self.seconds:.3g}" if self.seconds else "never"


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_time(function, repeats=3, at_least=1.0):
    """The shortest of several runs after a warm-up, and the result."""
    result, times = function(), []
    while len(times) < repeats or (sum(times) < at_least and len(times) < 1000):
        times.append(timed(function)[0])
    return min(times), result


def time_peer(prepare, tolerances, is_accurate, best_seconds):
    """`prepare()` returns a function from a tolerance to a result. It runs in a fork, so that it can be stopped."""
    limit = FIRST_PEER_SECONDS if best_seconds is None else PATIENCE * best_seconds
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def search():
        warnings.simplefilter("ignore")
        fit = prepare()
        sender.send("ready")
        for attempt, tolerance in enumerate(tolerances):
            seconds, result = timed(lambda tolerance=tolerance: fit(tolerance))
            sender.send("tried")
            if is_accurate(result):
                for _ in range(max(2, min(int(1 / seconds), 300))):
                    seconds = min(seconds, timed(lambda tolerance=tolerance: fit(tolerance))[0])
                    sender.send("tried")
                return sender.send(Timing(seconds, True, tolerance))
            if attempt and seconds > limit:  # The first attempt is also the warm-up.
                return sender.send(Timing(limit, False))
        return sender.send(Timing(0, False))

    process = multiprocessing.get_context("fork").Process(target=search)
    process.start()
    sender.close()
    try:
        receiver.recv()
        while receiver.poll(1.5 * limit + 1):
            if isinstance(message := receiver.recv(), Timing):
                return message
        return Timing(limit, False)
    finally:
        process.kill()
        process.join()


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
