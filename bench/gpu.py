"""The GPU kernels against torch on the same card. `make gpu-check` runs this.

Unless it is a default draw, a call takes 100 float32 steps at a given step size. Its arrays are
already on the GPU, and it is timed from Python until its result is complete. Each pair is first
checked at temperature 0. Each row is printed as it is measured, and a comparison that fails does
not stop the others.
"""

import argparse
import math
import os
import traceback
from functools import partial
from pathlib import Path

import torch

import lmcts_native
from timing import seconds

STEPS = 100
DEVICE = "cuda"


class Report:
    """Markdown, written line by line to the terminal and to a file."""

    def __init__(self, file):
        self.file = file

    def line(self, text=""):
        print(text, flush=True)
        print(text, file=self.file, flush=True)

    def row(self, *cells):
        texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
        self.line(f"| {' | '.join(texts)} |")

    def table(self, title, *header):
        self.line(f"\n## {title}\n")
        self.row(*header)
        self.row(*["---"] * len(header))


def finished(call):
    def wait():
        call()
        torch.cuda.synchronize()

    return wait


def timed(calls):
    return seconds({name: finished(call) for name, call in calls.items()}, repeats=5)


def random(*shape):
    return torch.randn(*shape, device=DEVICE)


def linear_problem(dim, *leading):
    """V, b, and the default step size for V's largest eigenvalue, which is about 5."""
    rank = min(dim, 1024)
    factor = random(*leading, dim, rank) / (math.sqrt(dim) + math.sqrt(rank))
    V = 4 * factor @ factor.mT
    V = (V + V.mT) / 2 + torch.eye(dim, device=DEVICE)
    return V, random(*leading, dim), 0.1


def ours(sampler, *arrays, step_size, **options):
    given = {"steps": STEPS, "step_size": step_size, "seed": 0} | options
    return lambda temperature=1.0: sampler(*arrays, temperature=temperature, **given).theta


def torch_loop(V, b, step_size, noise_at_once=False):
    """θ ← Aθ + ηb + noise, with A = I − ηV made outside the timing."""
    A = torch.eye(V.shape[-1], device=DEVICE) - step_size * V
    batched = V.ndim == 3
    drift = step_size * (b[..., None] if batched else b)

    def run(temperature=1.0):
        scale = math.sqrt(2 * step_size * temperature)
        theta = torch.zeros_like(drift)
        if noise_at_once:
            for kick in torch.add(drift, random(STEPS, *drift.shape), alpha=scale):
                theta = kick.baddbmm_(A, theta) if batched else kick.addmv_(A, theta)
        else:
            product = torch.baddbmm if batched else torch.addmv
            for _ in range(STEPS):
                theta = product(drift, A, theta).add_(torch.randn_like(theta), alpha=scale)
        return theta.view_as(b)

    return run


def captured(loop):
    """`loop` as a CUDA graph, after the warm-up on a side stream that torch asks for.

    The graph does not keep `loop`'s tensors alive, so the caller must until its last replay.
    """
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        loop()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loop()
    return graph.replay


def agree(kernel, *loops):
    found = kernel(0.0)
    for loop in loops:
        expected = loop(0.0).expand_as(found)
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-3 * float(expected.abs().max()))


def against(work, kernel, rivals):
    """A row for each rival, which is (call, the speed-up aimed at or None)."""
    taken = timed({"ours": kernel} | {name: call for name, (call, _) in rivals.items()})
    for name, (_, target) in rivals.items():
        ratio = taken[name] / taken["ours"]
        verdict = "" if target is None else f"{target:g}: {'met' if ratio >= target else 'MISSED'}"
        yield work, name, 1e6 * taken["ours"], 1e6 * taken[name], ratio, verdict


def one_chain(dim=1024):
    V, b, step_size = linear_problem(dim)
    kernel = ours(lmcts_native.sample, V, b, step_size=step_size)
    loop, lean = torch_loop(V, b, step_size), torch_loop(V, b, step_size, noise_at_once=True)
    agree(kernel, loop, lean)
    rivals = {
        "eager loop": (loop, 10),
        "that loop as a CUDA graph": (captured(loop), 2),
        "loop with all noise drawn at once": (lean, None),
        "this one as a CUDA graph": (captured(lean), None),
    }
    yield from against(f"One chain, d = {dim:,}", kernel, rivals)


def many_problems(count=10_000, dim=20):
    V, b, step_size = linear_problem(dim, count)
    kernel = ours(lmcts_native.sample, V, b, step_size=step_size)
    loop, lean = torch_loop(V, b, step_size), torch_loop(V, b, step_size, noise_at_once=True)
    agree(kernel, loop, lean)
    rivals = {"batched loop": (loop, 10), "loop with all noise drawn at once": (lean, None)}
    yield from against(f"{count:,} problems, d = {dim}", kernel, rivals)


def large_matrix(dim=16_384):
    V, b, step_size = linear_problem(dim)
    kernel = ours(lmcts_native.sample, V, b, step_size=step_size)
    agree(kernel, torch_loop(V, b, step_size))
    copy = torch.empty_like(V)

    def same_bytes():
        for _ in range(STEPS // 2):  # A copy reads V and writes as much.
            copy.copy_(V)

    rivals = {"copying as many bytes": (same_bytes, 0.8)}
    yield from against(f"One chain, d = {dim:,}", kernel, rivals)


def many_chains(chains=4096, dim=256):
    V, b, step_size = linear_problem(dim)
    kernel = ours(lmcts_native.sample, V, b, step_size=step_size, chains=chains)
    agree(kernel, torch_loop(V, b, step_size))
    thetas, product = random(chains, dim), random(chains, dim)

    def products():
        for _ in range(STEPS):
            torch.mm(thetas, V, out=product)

    rivals = {"the bare products, as a CUDA graph": (captured(products), 0.6)}
    yield from against(f"{chains:,} chains on one V, d = {dim}", kernel, rivals)


def bernoulli_problem(rows, dim):
    X = random(rows, dim) / math.sqrt(dim)
    return X, torch.bernoulli(torch.sigmoid(X @ random(dim))), 0.5 / (rows / dim / 4 + 1)


def many_rows(rows=1_000_000, dim=64):
    X, rewards, step_size = bernoulli_problem(rows, dim)

    def loop(temperature=1.0):
        theta, scale = torch.zeros(dim, device=DEVICE), math.sqrt(2 * step_size * temperature)
        for _ in range(STEPS):
            residuals = torch.mv(X, theta).sigmoid_().sub_(rewards)
            theta = torch.addmv(theta, X.T, residuals, beta=1 - step_size, alpha=-step_size)
            theta.add_(torch.randn_like(theta), alpha=scale)
        return theta

    kernel = ours(lmcts_native.sample_glm, X, rewards, step_size=step_size)
    agree(kernel, loop)
    copy = torch.empty_like(X)

    def same_bytes():
        for _ in range(STEPS // 2):  # A copy reads X and writes as much.
            copy.copy_(X)

    rivals = {
        "loop with a written-out gradient": (loop, 3),
        "copying as many bytes": (same_bytes, None),
    }
    yield from against(f"Bernoulli, {rows:,} rows, d = {dim}", kernel, rivals)


def many_chains_on_rows(chains=64, rows=200_000, dim=20):
    X, rewards, step_size = bernoulli_problem(rows, dim)

    def loop(temperature=1.0):
        thetas = torch.zeros(chains, dim, device=DEVICE)
        scale = math.sqrt(2 * step_size * temperature)
        for _ in range(STEPS):
            residuals = torch.mm(thetas, X.T).sigmoid_().sub_(rewards)
            thetas = torch.addmm(thetas, residuals, X, beta=1 - step_size, alpha=-step_size)
            thetas.add_(torch.randn_like(thetas), alpha=scale)
        return thetas

    kernel = ours(lmcts_native.sample_glm, X, rewards, step_size=step_size, chains=chains)
    agree(kernel, loop)
    rivals = {"loop of matrix products": (loop, None), "as a CUDA graph": (captured(loop), None)}
    yield from against(f"{chains} bernoulli chains, {rows:,} rows, d = {dim}", kernel, rivals)


def underdamped(report):
    """The step with momentum beside Algorithm 1's, in each layout."""
    report.table("100 steps with momentum", "Work", "Algorithm 1, µs", "Underdamped, µs", "Ratio")
    linear, glm = lmcts_native.sample, lmcts_native.sample_glm
    for work, call, problem, chains in [
        ("One chain, d = 1,024", linear, partial(linear_problem, 1024), None),
        ("10,000 problems, d = 20", linear, partial(linear_problem, 20, 10_000), None),
        ("4,096 chains on one V, d = 256", linear, partial(linear_problem, 256), 4096),
        ("Bernoulli, 1,000,000 rows, d = 64", glm, partial(bernoulli_problem, 10**6, 64), None),
        ("64 bernoulli chains, d = 20", glm, partial(bernoulli_problem, 200_000, 20), 64),
    ]:
        *arrays, step_size = problem()
        calls = {
            sampler: ours(call, *arrays, step_size=step_size / 2, chains=chains, sampler=sampler)
            for sampler in ("langevin", "underdamped")
        }
        agree(calls["underdamped"], ours(call, *arrays, step_size=step_size, steps=3 * STEPS))
        plain, ours_taken = timed(calls).values()
        report.row(work, 1e6 * plain, 1e6 * ours_taken, ours_taken / plain)


def cholesky_draw(V, b, temperature=1.0):
    factor = torch.linalg.cholesky_ex(V).L
    whitened = torch.linalg.solve_triangular(factor, b[:, None], upper=False)
    whitened.add_(torch.randn_like(whitened), alpha=math.sqrt(temperature))
    return torch.linalg.solve_triangular(factor.mT, whitened, upper=True)[:, 0]


def by_size(report, dims=(8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)):
    """One draw by Langevin on each device, and by torch's Cholesky sampler on the GPU."""
    rows = {}
    for dim in dims:
        V, b, step_size = linear_problem(dim)
        on_host = V.cpu().numpy(), b.cpu().numpy()
        langevin = partial(ours, lmcts_native.sample, step_size=step_size)
        agree(langevin(V, b), partial(cholesky_draw, V, b))
        calls = {
            "GPU": langevin(V, b),
            "GPU, from NumPy": langevin(*on_host, device=DEVICE),
            "CPU": langevin(*on_host),
            "GPU, default": partial(lmcts_native.sample, V, b, seed=0),
            "GPU, continued": partial(
                lmcts_native.sample, V, b, start=lmcts_native.sample(V, b), seed=0
            ),
            "Cholesky on the GPU": partial(cholesky_draw, V, b),
        }
        if not rows:
            report.table("Microseconds for one draw", "d", *calls)
        rows[dim] = timed(calls)
        report.row(dim, *(1e6 * taken for taken in rows[dim].values()))
    report.line()
    for first, second in ("GPU", "CPU"), ("GPU, from NumPy", "CPU"), ("Cholesky on the GPU", "GPU"):
        wins = [str(dim) for dim, row in rows.items() if row[first] < row[second]]
        report.line(f"{first} beats {second} at d = {', '.join(wins) or 'none of these'}.")


def measure(report):
    """Returns whether every comparison ran."""
    header = "Work", "torch", "lmcts, µs", "torch, µs", "Speed-up", "Target"
    report.table("100 float32 steps", *header)
    sound = True
    for work in one_chain, many_problems, large_matrix, many_chains, many_rows, many_chains_on_rows:
        try:
            for row in work():
                report.row(*row)
        except (AssertionError, MemoryError, RuntimeError) as error:
            traceback.print_exc()
            report.row(work.__name__, "", "", "", "", f"FAILED: {type(error).__name__}")
            sound = False
    underdamped(report)
    by_size(report)
    return sound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=os.devnull, help="a file for the tables too")
    path = parser.parse_args().out
    info = lmcts_native.build_info()
    if not (info["cuda_devices"] and torch.cuda.is_available()):
        raise SystemExit("This needs a GPU, and builds of lmcts and of torch with CUDA.")
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")  # No TF32.
    with path.open("w", encoding="utf-8") as file:
        report = Report(file)
        card = torch.cuda.get_device_name()
        report.line(f"{card}, torch {torch.__version__}, {info['threads']} CPU threads")
        if not measure(report):
            raise SystemExit("A comparison failed.")


if __name__ == "__main__":
    main()
