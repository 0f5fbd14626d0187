"""The peer of a wide fit: pool all rows, and solve with SciPy's GMRES. It gives no intervals.

usage: gmres_peer.py FILE CONFIG VARIANT TOLERANCE OUT.npy

It knows the flights' layout, and checks nothing. `formed` builds the sparse A, and `products`
multiplies by the rows. Both are preconditioned by the diagonal and by an exact block of the most
frequent features. The rows' values go to OUT.npy.
"""

import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, gmres

BLOCK = 600


def problem(table, config):
    """Φ, the discounts, the rewards and the ridges."""
    table = table.sort("site", "episode", "step")
    rows = table.height
    values = [np.ones(rows)]
    for name in config["features"]:
        number = table[name].to_numpy()
        values.append((number - number.mean()) / number.std())
    plain = len(values)
    columns = [np.full(rows, index, np.int32) for index in range(plain)]
    codes = {
        name: table[name].cast(pl.String).cast(pl.Categorical).to_physical().to_numpy()
        for name in config["categorical"]
    }
    codes = {name: renumbered(own) for name, own in codes.items()}
    size = plain
    for term in [*([name] for name in config["categorical"]), *config["interactions"]]:
        code = np.zeros(rows, np.int64)
        for name in term:
            code = code * (codes[name].max() + 1) + codes[name]
        code = renumbered(code)
        columns.append(size + code)
        values.append(values[0])
        size += int(code.max()) + 1
    starts = np.arange(rows + 1, dtype=np.int32) * len(values)
    entries = (np.array(values).T.ravel(), np.array(columns, np.int32).T.ravel(), starts)
    goes_on = table["step"].to_numpy()[1:] > 0
    ridges = np.where(np.arange(size) < plain, 0.0, config["ridge"])
    phi = sparse.csr_array(entries, shape=(rows, size))
    return phi, float(config["gamma"]) * goes_on, table["reward"].to_numpy().astype(float), ridges


def renumbered(codes):
    return (np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes]


def solved(phi, discounts, rewards, ridges, variant, tolerance):
    rows, size = phi.shape
    differences = sparse.eye_array(rows, format="csr") - sparse.diags_array(discounts, offsets=1)
    counts = np.bincount(phi.indices, minlength=size)
    block = np.argsort(-counts, kind="stable")[:BLOCK]
    if variant == "formed":
        A = (phi.T @ (differences @ phi) + sparse.diags_array(ridges)).tocsr()
        block_A = A[block][:, block].toarray()
    else:
        A = LinearOperator(
            (size, size), lambda x: phi.T @ (differences @ (phi @ x)) + ridges * x, dtype=float
        )
        frequent = phi[:, block]
        block_A = (frequent.T @ (differences @ frequent)).toarray() + np.diag(ridges[block])
    factors = linalg.lu_factor(block_A)

    def preconditioned(residual):
        move = residual / (counts + ridges)
        move[block] = linalg.lu_solve(factors, residual[block])
        return move

    M = LinearOperator((size, size), preconditioned, dtype=float)
    theta, failed = gmres(A, phi.T @ rewards, M=M, rtol=tolerance, restart=300, maxiter=10)
    assert not failed
    return theta


if __name__ == "__main__":
    path, config_path, variant, tolerance, out = sys.argv[1:]
    phi, *rest = problem(pl.read_csv(path), tomllib.loads(Path(config_path).read_text()))
    np.save(out, phi @ solved(phi, *rest, variant, float(tolerance)))
