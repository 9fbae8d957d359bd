"""Calibrate a lumped HBV rainfall-runoff model against a synthetic record."""

from collections import namedtuple

import numpy as np
from scipy.optimize import minimize

Params = namedtuple("Params", "ddf fc beta lp k_fast k_slow perc")


def weather(days, seed=3):
    rs = np.random.RandomState(seed)
    season = np.sin(2 * np.pi * (np.arange(days) - 110) / 365.25)
    temp = 6 + 11 * season + rs.normal(0, 3, days)
    rain = rs.gamma(0.7, 8, days) * (rs.rand(days) < 0.45)
    return {"T": temp, "P": rain, "PET": np.maximum(0, 1.6 + 1.8 * season)}


def hbv(p, forcing):
    n = len(forcing["P"])
    q = np.zeros(n)
    snow = upper = lower = 0
    soil = 0.5 * p.fc
    for t in range(n):
        temp, precip = forcing["T"][t], forcing["P"][t]
        if temp < 0:
            snow += precip
            water = 0
        else:
            melt = min(snow, p.ddf * temp)
            snow -= melt
            water = precip + melt
        recharge = water * (soil / p.fc) ** p.beta
        soil += water - recharge
        soil = max(soil - forcing["PET"][t] * min(1, soil / (p.lp * p.fc)), 0)
        upper += recharge
        percolation = min(p.perc, upper)
        upper -= percolation
        lower += percolation
        fast, slow = p.k_fast * upper, p.k_slow * lower
        upper -= fast
        lower -= slow
        q[t] = fast + slow
    return np.convolve(q, [0.2, 0.5, 0.3])[:n]


def nse(sim, obs, warmup=365):
    sim, obs = sim[warmup:], obs[warmup:]
    return 1 - np.sum((sim - obs) ** 2) / np.sum((obs - obs.mean()) ** 2)


def main():
    forcing = weather(6 * 365)
    truth = Params(3.2, 220.0, 2.4, 0.7, 0.18, 0.02, 1.3)
    observed = hbv(truth, forcing) * np.random.RandomState(1).lognormal(0, 0.1, 6 * 365)

    def objective(x):
        return -nse(hbv(Params(*x), forcing), observed)

    bounds = [(1, 6), (50, 500), (1, 5), (0.3, 1), (0.05, 0.5), (0.001, 0.1), (0, 4)]
    start = [2.0, 150.0, 1.5, 0.5, 0.1, 0.05, 2.0]
    fit = minimize(objective, start, method="Nelder-Mead", bounds=bounds, options={"maxfev": 700})
    print("NSE", -fit.fun)
    for name, value in zip(Params._fields, fit.x):
        print(f"{name:7s} {value}")


if __name__ == "__main__":
    main()
