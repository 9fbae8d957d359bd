"""Classes: attributes, descriptors, inheritance, operators, and instances made on the way."""

import pytest

from tests.capture.python.harness import check_resumed, check_whole, snippets

WHOLE = """
for _ in range(n): m.step(0.1)
return m.energy

m.alias.t = 5; m.t += n
return m.alias.t

if x[0] > 1: m.fresh = x
else: m.other = 2
return x

for i in range(n):
    if i > 5: m.default = m.default + 1
return m.default

m.extra = x; del m.extra
m.had = hasattr(m, "extra"); m.alias.time3 = getattr(m, "nothing", 3)
setattr(m, "time", 1.0 * n) if n < 0 else setattr(m, "dyn", x)

m.energy = 0.5; m.mass = m.mass * 2; m.stepper(0.5)
return m.energy

return m.weights * x, m.weights is m.weights

return Chain([Chain(m.layers), Biased.unit(), Biased(x, bias=2)])(x), Layer.squash(x) * Layer.scale

v = Vec(0.0, 1.0)
for _ in range(n): v = v + 0.5 * m.vec + -v * 0.25
return v, abs(v), v == v, v != m.vec, v < m.vec, v > m.vec, not v

for _ in range(n): m.vec = m.vec + Vec(1.0, x[0])
m.vec.x += 1

previous = current = Vec(1.0, 1.0)
for _ in range(n): previous, current = current, previous + current
return previous, current

a = b = Vec(1.0, 1.0)
for i in range(n):
    a = Vec(a.x + 1, b.y)
    if i % 3: b = a
    b.y += 1.0
return a, b

v = Vec(1.0, 2.0) if x[0] > 2 else Vec(x[1].item(), 3.0)
a, b = v
return (v, a, b) if v else None

s = m.state
for _ in range(n): s = dataclasses.replace(s, position=s.position + x, time=s.time + 0.5)
m.state = s

s = Settings(rate=float(n)); s.notes.append(x)
return s, s == s, Settings() == Settings(0.25), m.settings.twice

p = Point(1.0)
for i in range(n): p = p._replace(x=p.x + m.point.y)
a, b = p
return p, p.norm(), p[1], len(p), p._asdict(), p == m.point, Point(y=a, x=b)

m.mode = Mode.SLOW if m.mode is Mode.FAST else Mode.FAST
return x * m.mode.factor * m.rates[m.mode] * m.mode.value, m.mode.name, m.mode == Mode.SLOW

return x[m.axis] + m.axis, x.reshape(2, 2)[Axis.X], m.mode in (Mode.SLOW, Mode.FAST)

g = Grid(x)
for i in range(1, len(g)): g[i] = g[i - 1] + g[i]
g += 1
return g, 2.5 in g, 0 not in g, [v for v in g], bool(g)

space = types.SimpleNamespace(a=x); space.b = space.a + Lookup(k=2.0).k
return space.a, space.b

return ([isinstance(m.layers[0], c) for c in (Layer, Chain, int | Biased)],
    type(m) is Model, callable(m))

vars(m)["t"] = n; m.__dict__["time"] += 1.0
return m.t, m.time

with m.depth as d, Depth() as e: x = x * d.level + e.level
return x, m.depth.level

for p in m.particles:
    for q in m.particles:
        if p is not q: p.push(q)
    p.mass = p.mass * 0.5 + m.first.position[0] + m.shared[1]
    m.shared += 1

m.first.mass = 3
for i in range(n):
    p = m.particles[i]
    if p.mode is Mode.FAST and p.name == "p": p.mode, p.name = Mode.SLOW, f"q{i}"
    x = x + p.mass * p.mode.value
return x, max(m.particles, key=lambda p: p.position[1]), sum(p.mass for p in m.particles)

swarm = [Particle(x * i, 2.0) for i in range(n)]
for i, p in enumerate(swarm):
    for q in swarm[i + 1 :]: p.push(q)
return swarm, [p for p in swarm if p.position[0] > 20]

return x[1] * m.vec, np.int64(n) * Vec(1, 2), x.astype(np.float32)[1] * m.vec
"""

RESUMED = """
m.particles[5].push = lambda other: LOG.append(1); m.particles[6].mass = "heavy"; noisy(0)
for p in m.particles: p.push(m.first); m.t += p.mass

m.t += 1; m.u = x; m.u[n]; m.t += 1

for i in range(n):
    m.t += 1
    m.mass = 5.0 - i

return Biased(noisy(x)), Vec(1.0, 2.0) + x[0].item()

return Layer(1.0)

m.state.time = 1.0

return m.nothing

return Grid(x)[n]

g = Grid(x); g[0] = 5.0; g[n] = 1.0

with m.depth:
    m.t += 1
    x[n] = 0
return x * 2, m.depth.level

for i in range(3):
    with m.depth: x = noisy(x + m.depth.level)
return x

class Slow(Vec):
    def __init__(self, x): super().__init__(noisy(x), 1.0)
    def __bool__(self): return noisy(self.x > 1.6)
    def __len__(self): return noisy(2)
    def __contains__(self, item): return noisy(0)
    def __radd__(self, other): return noisy(5)
    def __setitem__(self, key, value): self.y = noisy(value)
    @property
    def method(self): return noisy(abs)
out = []
for i in range(2):
    s = Slow(x[i].item()); s[0] = 3.0
    out += [1 if s else 2, not s, len(s), 1 not in s, Vec(1, 2) + s, s.method(-x), s.y]
return out
"""


@pytest.mark.parametrize("body", **snippets(WHOLE))
def test_captured_whole(body):
    check_whole(body)


@pytest.mark.parametrize("body", **snippets(RESUMED))
def test_resumed(body):
    check_resumed(body)
