"""A site's equations for a model with windows. Each window's rest on the shorter ones alone."""

import numpy as np

from hftd.site.systems.matrices import MatrixSystem
from hftd.site.systems.system import PlainSums
from hftd.site.windows import WindowReturns
from hftd.td.features import to_array


class WindowedSystem(MatrixSystem):
    def sums(self) -> PlainSums:
        returns = WindowReturns.of(self.rows)
        phi = returns.phi
        count = returns.count
        C = np.kron(np.eye(count), to_array(phi.T @ phi))
        A = C.copy()
        for lag, completion in enumerate(returns.completions()):
            A -= np.kron(np.eye(count, k=lag), completion)
        b = np.asarray(phi.T @ returns.rewards).T.ravel()
        return PlainSums(A, b, C, C.diagonal(), np.tile(np.asarray(phi.sum(axis=0)), count))
