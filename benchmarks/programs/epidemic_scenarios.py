"""Age-structured SEIR model: compare school closures and vaccination rates with a fixed-step RK4."""

import itertools

import numpy as np

population = np.array([1.2e6, 1.5e6, 3.1e6, 2.4e6, 1.1e6])
contacts = {
    "home": np.array([[1.1, 0.7, 1.3, 0.3, 0.1], [0.6, 1.4, 1.0, 0.7, 0.1], [0.5, 0.5, 1.3, 0.4, 0.2], [0.2, 0.4, 0.5, 1.1, 0.2], [0.1, 0.1, 0.5, 0.5, 0.9]]),
    "school": np.diag([5.0, 6.5, 0.3, 0.1, 0.0]),
    "work": np.outer([0, 0.3, 1, 0.9, 0.1], [0, 0.5, 3.2, 2.2, 0.1]),
}
params = dict(beta=0.045, sigma=1 / 3.5, gamma=1 / 5, waning=1 / 300, season=0.15)
hospitalised = np.array([0.002, 0.003, 0.015, 0.05, 0.16])
priority = np.array([0.0, 0.2, 0.6, 1.2, 2.5])
DAYS = 365
STEPS_PER_DAY = 5


def make_model(closure, vaccination):
    def rhs(t, y):
        S, E, I, R = y
        school = 1 - closure if 40 <= t < 130 else 1.0
        C = contacts["home"] + school * contacts["school"] + contacts["work"]
        beta = params["beta"] * (1 + params["season"] * np.cos(2 * np.pi * t / 365))
        infections = beta * S * C.dot(I / population)
        jabs = vaccination * priority * S if t > 60 else 0.0
        dS = -infections - jabs + params["waning"] * R
        dE = infections - params["sigma"] * E
        dI = params["sigma"] * E - params["gamma"] * I
        dR = params["gamma"] * I + jabs - params["waning"] * R
        return np.array([dS, dE, dI, dR])

    return rhs


def rk4(f, y0, times):
    ys = np.empty((len(times),) + y0.shape)
    ys[0] = y = y0
    for n in range(len(times) - 1):
        t, h = times[n], times[n + 1] - times[n]
        k1 = f(t, y)
        k2 = f(t + h / 2, y + h / 2 * k1)
        k3 = f(t + h / 2, y + h / 2 * k2)
        k4 = f(t + h, y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        ys[n + 1] = y
    return ys


seed = np.array([0, 0, 20.0, 5.0, 0])
y0 = np.vstack([population - seed, np.zeros(5), seed, np.zeros(5)])
times = np.linspace(0, DAYS, DAYS * STEPS_PER_DAY + 1)

print("closure  vaccination  peak day  peak beds  attack rate")
for closure, vaccination in itertools.product([0, 0.5, 1.0], [0, 0.002, 0.005, 0.01]):
    solution = rk4(make_model(closure, vaccination), y0, times)
    beds = solution[:, 2] @ hospitalised
    cases = params["sigma"] * solution[:, 1].sum() / STEPS_PER_DAY
    print(f"{closure:7.1f}  {vaccination:11.3f}  {times[beds.argmax()]:8.1f}  {beds.max():9.0f}  {cases / population.sum():11.4f}")
