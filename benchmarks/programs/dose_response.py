"""Fit a Hill curve to assay data by adaptive Metropolis, and check the chains against each other."""

from functools import partial

import numpy as np

NAMES = ["bottom", "top", "log EC50", "slope", "log noise"]
PRIOR_MEAN = np.array([0.0, 100.0, 0.0, 1.0, 1.0])
PRIOR_SD = np.array([20.0, 30.0, 3.0, 1.0, 1.5])
evaluations = 0


def hill(dose, bottom, top, log_ec50, slope):
    if slope <= 0:
        raise ValueError("the slope must be positive")
    return bottom + (top - bottom) / (1 + np.exp(slope * (log_ec50 - np.log(dose))))


def log_posterior(theta, dose, response, dof=4):
    global evaluations
    evaluations += 1
    try:
        predicted = hill(dose, *theta[:4])
    except ValueError:
        return -np.inf
    z = (response - predicted) / np.exp(theta[4])
    likelihood = -0.5 * (dof + 1) * np.log1p(z**2 / dof).sum() - len(z) * theta[4]
    return likelihood - 0.5 * np.sum(((theta - PRIOR_MEAN) / PRIOR_SD) ** 2)


def metropolis(log_p, start, n_samples, rng, warmup=3000):
    theta, current = start.copy(), log_p(start)
    factor = np.diag(0.02 * PRIOR_SD)
    chain = np.zeros((warmup + n_samples, len(start)))
    accepted = 0
    for i in range(len(chain)):
        proposal = theta + factor @ rng.standard_normal(len(theta))
        candidate = log_p(proposal)
        if np.log(rng.uniform()) < candidate - current:
            theta, current = proposal, candidate
            accepted += i >= warmup
        chain[i] = theta
        if 0 < i <= warmup and i % 500 == 0:
            covariance = np.cov(chain[i // 2 : i].T) + 1e-8 * np.eye(len(theta))
            factor = 2.38 / np.sqrt(len(theta)) * np.linalg.cholesky(covariance)
    return chain[warmup:], accepted / n_samples


def r_hat(chains):
    n = chains.shape[1]
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    between = n * chains.mean(axis=1).var(axis=0, ddof=1)
    return np.sqrt(((n - 1) * within + between) / (n * within))


rng = np.random.default_rng(99)
dose = np.repeat(np.logspace(-2, 2, 12), 4)
response = hill(dose, 4.0, 96.0, 0.5, 1.3) + 3 * rng.standard_t(4, dose.size)
target = partial(log_posterior, dose=dose, response=response)

chains = []
for c in range(4):
    samples, rate = metropolis(target, PRIOR_MEAN + 0.1 * PRIOR_SD * rng.standard_normal(5), 13000, rng)
    chains.append(samples)
    print(f"chain {c}: acceptance {rate:.3f}")

chains = np.stack(chains)
low, median, high = np.percentile(chains.reshape(-1, 5), [2.5, 50, 97.5], axis=0)
for row in zip(NAMES, median, low, high, r_hat(chains)):
    print("{:10s} {:8.3f}  [{:8.3f}, {:8.3f}]  R-hat {:.3f}".format(*row))
print(evaluations, "evaluations")
