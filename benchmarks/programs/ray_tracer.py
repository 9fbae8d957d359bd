"""A small Whitted ray tracer."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Vec:
    x: float
    y: float
    z: float

    def __add__(self, o):
        return Vec(self.x + o.x, self.y + o.y, self.z + o.z)

    def __sub__(self, o):
        return Vec(self.x - o.x, self.y - o.y, self.z - o.z)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k, self.z * k)

    def dot(self, o):
        return self.x * o.x + self.y * o.y + self.z * o.z

    def unit(self):
        return self * (1 / math.sqrt(self.dot(self)))


class Shape(ABC):
    def __init__(self, colour: Vec, mirror: float):
        self.colour = colour
        self.mirror = mirror

    @abstractmethod
    def hit(self, origin: Vec, direction: Vec) -> float | None: ...

    @abstractmethod
    def normal(self, point: Vec) -> Vec: ...


class Sphere(Shape):
    def __init__(self, centre, radius, colour, mirror=0.3):
        super().__init__(colour, mirror)
        self.centre = centre
        self.radius = radius

    def hit(self, origin, direction):
        oc = origin - self.centre
        b = oc.dot(direction)
        disc = b * b - oc.dot(oc) + self.radius**2
        if disc < 0:
            return None
        t = -b - math.sqrt(disc)
        return t if t > 1e-6 else None

    def normal(self, point):
        return (point - self.centre).unit()


class Floor(Shape):
    def hit(self, origin, direction):
        if direction.y >= 0:
            return None
        return -origin.y / direction.y

    def normal(self, point):
        return Vec(0.0, 1.0, 0.0)


LIGHT = Vec(1.0, 2.0, -1.0).unit()
SKY = Vec(0.5, 0.7, 1.0)


def nearest(scene, origin, direction):
    best, best_t = None, math.inf
    for shape in scene:
        t = shape.hit(origin, direction)
        if t is not None and t < best_t:
            best, best_t = shape, t
    return best, best_t


def trace(scene, origin, direction, depth=0):
    shape, t = nearest(scene, origin, direction)
    if shape is None:
        return SKY * (0.6 + 0.4 * direction.y)
    point = origin + direction * t
    normal = shape.normal(point)
    point = point + normal * 1e-4
    light = 0.1
    if nearest(scene, point, LIGHT)[0] is None:
        light += max(0.0, normal.dot(LIGHT))
    colour = shape.colour * light
    if depth < 3 and shape.mirror > 0:
        bounce = direction - normal * (2 * direction.dot(normal))
        colour = colour * (1 - shape.mirror) + trace(scene, point, bounce, depth + 1) * shape.mirror
    return colour


def render(scene, width, height):
    image = np.zeros((height, width, 3))
    eye = Vec(0.0, 1.2, -4.0)
    for j in range(height):
        for i in range(width):
            direction = Vec((i - width / 2) / height, (height / 2 - j) / height - 0.1, 1.0).unit()
            c = trace(scene, eye, direction)
            image[j, i] = c.x, c.y, c.z
    return image


if __name__ == "__main__":
    scene = [Floor(Vec(0.8, 0.8, 0.8), 0.2)]
    for k in range(5):
        scene.append(Sphere(Vec(1.1 * k - 2.2, 0.5, math.sin(2 * k)), 0.5, Vec(0.2 * k, 0.4, 1 - 0.2 * k)))
    image = render(scene, 400, 270)
    print("mean colour", image.mean(axis=(0, 1)).tolist())
    print("checksum", int((np.clip(image, 0, 1) ** (1 / 2.2) * 255).astype(np.uint8).sum()))
