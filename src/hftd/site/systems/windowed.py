"""A site's equations for a model with windows. Each window's rest on the shorter ones alone."""

import numpy as np
from scipy import sparse

from hftd.site.systems.matrices import MatrixSystem
from hftd.site.systems.system import PlainSums
from hftd.site.windows import WindowReturns
from hftd.td.features import to_array


class WindowedSystem(MatrixSystem):
    def sums(self) -> PlainSums:
        returns = WindowReturns.of(self.rows)
        phi = returns.phi
        count = returns.count
        weighted = sparse.diags_array(returns.precisions) @ phi
        A = np.kron(np.eye(count), to_array(weighted.T @ phi))
        for lag, completion in enumerate(returns.completions()):
            A -= np.kron(np.eye(count, k=lag), completion)
        b = np.asarray(weighted.T @ returns.rewards).T.ravel()
        C = np.kron(np.eye(count), to_array(phi.T @ phi))
        return PlainSums(A, b, C, C.diagonal(), np.tile(np.asarray(phi.sum(axis=0)), count))
