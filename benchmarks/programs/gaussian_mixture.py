"""Cluster cytometry-like measurements with a diagonal Gaussian mixture, choosing its size by BIC."""

import numpy as np


def logsumexp(a, axis):
    peak = np.max(a, axis=axis, keepdims=True)
    with np.errstate(under="ignore"):
        return np.log(np.sum(np.exp(a - peak), axis=axis)) + np.squeeze(peak, axis)


class Estimator:
    def __init__(self, max_iter=100, tol=1e-6, random_state=None):
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X):
        X = np.asarray(X, dtype=np.float64)
        if X.ndim != 2:
            raise ValueError(f"expected a table, got {X.ndim} dimensions")
        self._initialise(X, np.random.RandomState(self.random_state))
        self.history_ = []
        self.converged_ = False
        for _ in range(self.max_iter):
            score, responsibility = self._e_step(X)
            self._m_step(X, responsibility)
            self.history_.append(score)
            if len(self.history_) > 1 and abs(score - self.history_[-2]) < self.tol:
                self.converged_ = True
                break
        return self


class GaussianMixture(Estimator):
    def __init__(self, n_components, floor=1e-4, **kwargs):
        super().__init__(**kwargs)
        self.n_components = n_components
        self.floor = floor

    def _initialise(self, X, rng):
        self.means_ = X[rng.choice(len(X), self.n_components, replace=False)]
        self.variances_ = np.tile(X.var(axis=0), (self.n_components, 1))
        self.weights_ = np.ones(self.n_components) / self.n_components

    def _log_joint(self, X):
        out = np.empty((X.shape[0], self.n_components))
        for k, (mean, variance) in enumerate(zip(self.means_, self.variances_)):
            out[:, k] = -0.5 * (((X - mean) ** 2 / variance).sum(1) + np.log(2 * np.pi * variance).sum())
        return out + np.log(self.weights_)

    def _e_step(self, X):
        joint = self._log_joint(X)
        evidence = logsumexp(joint, axis=1)
        return evidence.mean(), np.exp(joint - evidence[:, np.newaxis])

    def _m_step(self, X, responsibility):
        counts = responsibility.sum(axis=0) + 1e-12
        self.weights_ = counts / len(X)
        self.means_ = responsibility.T @ X / counts[:, None]
        spread = np.einsum("nk,nkd->kd", responsibility, (X[:, None, :] - self.means_) ** 2)
        self.variances_ = spread / counts[:, None] + self.floor

    def predict(self, X):
        return self._log_joint(X).argmax(axis=1)

    def bic(self, X):
        n_parameters = 2 * self.means_.size + self.n_components - 1
        return n_parameters * np.log(len(X)) - 2 * len(X) * self._e_step(X)[0]


if __name__ == "__main__":
    rng = np.random.default_rng(3)
    centres, widths = rng.normal(0, 1.3, (6, 5)), rng.uniform(0.5, 1.2, (6, 5))
    truth = rng.choice(6, size=9000, p=[0.3, 0.25, 0.2, 0.12, 0.08, 0.05])
    X = centres[truth] + widths[truth] * rng.standard_normal((len(truth), 5))

    models = {k: GaussianMixture(k, max_iter=110, random_state=k).fit(X) for k in range(3, 9)}
    for k, model in models.items():
        print(f"{k} components: BIC {model.bic(X):10.1f} after {len(model.history_):3d} rounds, converged {model.converged_}")
    best = min(models.values(), key=lambda model: model.bic(X))
    print("cluster sizes", sorted(np.bincount(best.predict(X)).tolist(), reverse=True))
