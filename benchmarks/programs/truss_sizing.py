"""Fully stressed design of a plane Pratt truss, by the direct stiffness method."""

import math

import numpy as np


class Material:
    def __init__(self, name, young, density, allowable):
        self.name = name
        self.E = young
        self.density = density
        self.allowable = allowable


class Node:
    def __init__(self, index, x, y):
        self.index = index
        self.x = x
        self.y = y

    @property
    def dofs(self):
        return [2 * self.index, 2 * self.index + 1]


class Element:
    def __init__(self, start, end):
        self.start = start
        self.end = end

    @property
    def length(self):
        return math.hypot(self.end.x - self.start.x, self.end.y - self.start.y)

    def direction(self):
        length = self.length
        return (self.end.x - self.start.x) / length, (self.end.y - self.start.y) / length

    def axial_stiffness(self):
        raise NotImplementedError

    def stiffness(self):
        c, s = self.direction()
        t = np.array([-c, -s, c, s])
        return self.axial_stiffness() * np.outer(t, t)

    def force(self, u):
        c, s = self.direction()
        ue = u[self.start.dofs + self.end.dofs]
        return self.axial_stiffness() * np.dot([-c, -s, c, s], ue)

    def resize(self, force):
        pass

    def mass(self):
        return 0.0


class Bar(Element):
    def __init__(self, start, end, material, area=1e-3):
        super().__init__(start, end)
        self.material = material
        self.area = area

    def axial_stiffness(self):
        return self.material.E * self.area / self.length

    def resize(self, force):
        needed = force / self.material.allowable
        self.area = max(1e-5, 0.7 * self.area + 0.3 * needed)

    def mass(self):
        return self.material.density * self.area * self.length


class Spring(Element):
    def __init__(self, start, end, k):
        super().__init__(start, end)
        self.k = k

    def axial_stiffness(self):
        return self.k


class Truss:
    def __init__(self, nodes, elements, fixed):
        self.nodes = nodes
        self.elements = elements
        self.ndof = 2 * len(nodes)
        self.free = np.setdiff1d(np.arange(self.ndof), fixed)

    def assemble(self):
        K = np.zeros((self.ndof, self.ndof))
        for el in self.elements:
            dofs = el.start.dofs + el.end.dofs
            ke = el.stiffness()
            for a, i in enumerate(dofs):
                for b, j in enumerate(dofs):
                    K[i, j] += ke[a, b]
        return K

    def solve(self, K, load):
        u = np.zeros(self.ndof)
        u[self.free] = np.linalg.solve(K[np.ix_(self.free, self.free)], load[self.free])
        return u


def pratt(bays, width=3.0, height=4.0):
    steel = Material("S355", 210e9, 7850.0, 160e6)
    lower = [Node(i, i * width, 0.0) for i in range(bays + 1)]
    upper = [Node(bays + i, i * width, height) for i in range(1, bays)]
    elements = [Bar(a, b, steel) for a, b in zip(lower, lower[1:])]
    elements += [Bar(a, b, steel) for a, b in zip(upper, upper[1:])]
    elements += [Bar(a, b, steel) for a, b in zip(lower[1:], upper)]
    elements += [Bar(lower[0], upper[0], steel), Bar(lower[-1], upper[-1], steel)]
    for i in range(bays - 2):
        elements.append(Bar(upper[i], lower[i + 2], steel))
        elements.append(Spring(lower[i + 1], upper[i + 1], 2e7))
    return Truss(lower + upper, elements, [0, 1, 2 * bays + 1])


def optimise(truss, loads, iterations):
    for _ in range(iterations):
        K = truss.assemble()
        envelope = np.zeros(len(truss.elements))
        for load in loads:
            u = truss.solve(K, load)
            for e, el in enumerate(truss.elements):
                envelope[e] = max(envelope[e], abs(el.force(u)))
        for el, force in zip(truss.elements, envelope):
            el.resize(force)
    return sum(el.mass() for el in truss.elements), np.abs(u).max()


def main():
    for bays in (6, 8, 10, 12):
        truss = pratt(bays)
        loads = []
        for position in (1, bays // 2, bays - 1):
            load = np.zeros(truss.ndof)
            load[1 : 2 * bays + 2 : 2] = -20e3
            load[2 * position + 1] -= 150e3
            loads.append(load)
        mass, sag = optimise(truss, loads, 900)
        print(f"{bays:2d} bays: mass {float(mass)!r} kg, deflection {float(sag)!r} m")


if __name__ == "__main__":
    main()
