"""Unsteady wake of a heaving plate: one point vortex is shed at every step."""

import logging

import numpy as np

logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
logger = logging.getLogger(__name__)

config = dict(chord=1.0, U=1.0, amplitude=0.08, omega=5.0, dt=0.025, panels=20, core=0.03, steps=570)


def induced(points, vortices, gamma, core):
    d = points[:, None, :] - vortices[None, :, :]
    r2 = (d**2).sum(axis=-1) + core**2
    u = (gamma * d[..., 1] / r2).sum(axis=1)
    v = -(gamma * d[..., 0] / r2).sum(axis=1)
    return np.column_stack((u, v)) / (2 * np.pi)


class Wake:
    def __init__(self):
        self.xy = np.empty((0, 2))
        self.gamma = np.array([])

    def shed(self, position, strength):
        self.xy = np.vstack([self.xy, position])
        self.gamma = np.append(self.gamma, strength)

    def __len__(self):
        return len(self.gamma)


def simulate(cfg):
    n, dt = cfg["panels"], cfg["dt"]
    ds = cfg["chord"] / n
    xv, xc = (np.arange(n) + 0.25) * ds, (np.arange(n) + 0.75) * ds
    x_shed = cfg["chord"] + 0.25 * cfg["U"] * dt
    A = np.ones((n + 1, n + 1))
    A[:n] = -1 / (2 * np.pi * (xc[:, None] - np.append(xv, x_shed)))

    wake = Wake()
    lift, previous = [], 0
    for step in range(cfg["steps"]):
        t = step * dt
        h = cfg["amplitude"] * np.sin(cfg["omega"] * t)
        hdot = cfg["amplitude"] * cfg["omega"] * np.cos(cfg["omega"] * t)
        control = np.column_stack((xc, np.full(n, h)))
        rhs = np.append(hdot - induced(control, wake.xy, wake.gamma, 0)[:, 1], -wake.gamma.sum())
        gamma = np.linalg.solve(A, rhs)
        wake.shed([x_shed, h], gamma[-1])

        bound = np.column_stack((xv, np.full(n, h)))
        velocity = induced(wake.xy, np.vstack([bound, wake.xy]), np.concatenate([gamma[:n], wake.gamma]), cfg["core"])
        velocity[:, 0] += cfg["U"]
        wake.xy += velocity * dt

        impulse = np.cumsum(gamma[:n]).sum() * ds
        lift.append(cfg["U"] * gamma[:n].sum() + (impulse - previous) / dt)
        previous = impulse
        if step % 100 == 0:
            logger.info("step %d, %d vortices", step, len(wake))
    return wake, np.array(lift)


if __name__ == "__main__":
    wake, lift = simulate(config)
    print("peak lift", lift[50:].max())
    print("wake centroid", wake.xy.mean(axis=0).tolist())
    print("circulation", wake.gamma.sum())
