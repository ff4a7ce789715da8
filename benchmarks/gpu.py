"""A CuPy array beside PyTorch's L-BFGS on the same GPU, and beside our own fit on the CPU. It needs both libraries."""

from functools import partial

import numpy as np

import logitkit as lk

from .timing import best_times, print_header, print_row
from .workloads import Draws

ACCURACY = 1e-8


def lbfgs(X, y, n_steps):
    """Without a stopping rule of its own, so that it gets the fewest steps that are accurate enough."""
    import torch

    theta = torch.zeros(X.shape[1] + 1, dtype=X.dtype, device=X.device, requires_grad=True)
    settings = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimizer = torch.optim.LBFGS([theta], max_iter=n_steps, **settings)

    def loss():
        optimizer.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(X @ theta[1:] + theta[0], y)
        value.backward()
        return value

    optimizer.step(loss)
    return loss().item()


def run(arguments):
    import cupy
    import torch

    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__, "CuPy", cupy.__version__, "\n")
    print_header("workload", "GPU (s)", "CPU (s)", "PyTorch L-BFGS (s)", "its steps", "speed-up")
    draws = Draws(arguments.seed)
    for rows, columns, correlation in ((10**7, 100, 0), (10**7, 100, 0.9), (10**6, 1000, 0.9)):
        X = draws.correlated(rows, columns, correlation)
        y = draws.labels(X)
        on_gpu, fit = cupy.asarray(X), partial(lk.fit, target=y, cov=None)
        least = fit(on_gpu).history.loss.iloc[-1]
        peer = partial(lbfgs, torch.from_dlpack(on_gpu), torch.tensor(y, dtype=torch.float64, device="cuda"))
        n_steps = next(
            count
            for count in np.unique(np.geomspace(3, 3000, 50).astype(int)).tolist()
            if peer(count) <= least * (1 + ACCURACY)
        )
        gpu, cpu, theirs = best_times(partial(fit, on_gpu), partial(fit, X), partial(peer, n_steps), rounds=2)
        name = f"{rows:,} x {columns:,}, correlation {correlation}"
        print_row(name, f"{gpu:.3g}", f"{cpu:.3g}", f"{theirs:.3g}", n_steps, f"{theirs / gpu:.1f}x")
