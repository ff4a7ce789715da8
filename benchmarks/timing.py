"""Time fits fairly: warmed up, best of several, and each peer in its own process at its loosest adequate tolerance."""

import multiprocessing
import time
import warnings
from functools import partial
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


def burst(function):
    """The shortest time of as many runs as fill a quarter of a second."""
    time.sleep(0.2)  # Threads of the code that ran before spin for a while.
    times = [timed(function)[0]]
    while sum(times) < 0.25:
        times.append(timed(function)[0])
    return min(times)


def best_times(*functions, rounds=3):
    """Each function's shortest time after a warm-up. They take turns, so that a slow spell of the machine hits all."""
    for function in functions:
        function()
    return [min(times) for times in zip(*([burst(function) for function in functions] for _ in range(rounds)))]


def time_peer(prepare, tolerances, is_accurate, best_seconds):
    """`prepare()` returns a function from a tolerance to a result. It runs in a fork, so that it can be stopped."""
    limit = FIRST_PEER_SECONDS if best_seconds is None else PATIENCE * best_seconds + 0.01
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def search():
        warnings.simplefilter("ignore")
        fit = prepare()
        sender.send("ready")
        for attempt, tolerance in enumerate(tolerances):
            seconds, result = timed(partial(fit, tolerance))
            sender.send("tried")
            if is_accurate(result):
                return sender.send(Timing(min(seconds, burst(partial(fit, tolerance))), True, tolerance))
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


def in_fork(function):
    """The function's result from a process of its own, which keeps the peers' thread pools out of this one."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function()))
    process.start()
    sender.close()
    result = receiver.recv()
    process.join()
    return result


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
