"""Follow a small Plummer star cluster with a leapfrog integrator, and watch its radii and energy."""

from dataclasses import dataclass, field

import numpy as np

G = 1.0


@dataclass
class Cluster:
    mass: np.ndarray
    pos: np.ndarray
    vel: np.ndarray
    softening: float = 0.25
    time: float = 0.0
    acc: np.ndarray = field(init=False)

    def __post_init__(self):
        self.acc = self.gravity()

    def separations(self):
        dr = self.pos[None, :, :] - self.pos[:, None, :]
        return dr, (dr**2).sum(axis=-1) + self.softening**2

    def gravity(self):
        dr, r2 = self.separations()
        return G * np.sum(dr * (self.mass / r2**1.5)[..., None], axis=1)

    @property
    def kinetic(self):
        return 0.5 * np.sum(self.mass * np.sum(self.vel**2, axis=1))

    @property
    def potential(self):
        _, r2 = self.separations()
        return -G * np.triu(np.outer(self.mass, self.mass) / np.sqrt(r2), k=1).sum()

    def lagrangian_radii(self, fractions=(0.1, 0.5, 0.9)):
        centre = np.average(self.pos, axis=0, weights=self.mass)
        r = np.linalg.norm(self.pos - centre, axis=1)
        order = np.argsort(r)
        return np.interp(fractions, np.cumsum(self.mass[order]), r[order])


def plummer(n, rng):
    def directions():
        v = rng.normal(size=(n, 3))
        return v / np.linalg.norm(v, axis=1, keepdims=True)

    radius = (rng.uniform(0.02, 0.95, n) ** (-2 / 3) - 1) ** -0.5
    speed = 0.5 * np.sqrt(2) * (1 + radius**2) ** -0.25
    mass = rng.lognormal(0, 0.4, n)
    return Cluster(mass / mass.sum(), radius[:, None] * directions(), speed[:, None] * directions())


def evolve(cluster, dt, steps, every):
    for step in range(1, steps + 1):
        cluster.vel += 0.5 * dt * cluster.acc
        cluster.pos += dt * cluster.vel
        cluster.acc = cluster.gravity()
        cluster.vel += 0.5 * dt * cluster.acc
        cluster.time += dt
        if step % every == 0:
            yield cluster


def main():
    cluster = plummer(96, np.random.default_rng(42))
    start = cluster.kinetic + cluster.potential
    for state in evolve(cluster, dt=0.002, steps=3000, every=500):
        inner, half, outer = state.lagrangian_radii()
        drift = (state.kinetic + state.potential) / start - 1
        print(f"t={state.time:5.2f}  radii {inner:.4f} {half:.4f} {outer:.4f}  virial {-2 * state.kinetic / state.potential:.4f}  drift {drift:+.1e}")


if __name__ == "__main__":
    main()
