"""Lists, tuples, dicts, sets and strings, with known items and with any number of them."""

import pytest

from tests.capture.python.harness import check_resumed, check_whole, snippets

WHOLE = """
for i in range(n):
    x = x * 0.5 + 1
    m.history.append(x.sum())
return len(m.history), m.history[0], m.history[-1], np.mean(m.history), max(m.history)

losses, records = [], []
for i in range(n):
    losses.append(x[0] / (i + 1))
    records.append({"step": i, "x": x + i, "v": Vec(1.0, i), "text": f"{i:03d}"})
    if len(losses) > 1 and abs(losses[-1] - losses[-2]) < 0.01: break
return losses, records, np.array(losses), sum(losses), losses[-2:]

path = [x]
for _ in range(n): path.append(path[-1] * 0.5 + 1)
return path, np.array(path), np.stack(path)

for _ in range(n): m.trail.append(m.trail[-1] + x)

for epoch in range(n):
    batch = []
    for i in range(epoch + 1): batch.append(x[0] * i)
    m.history.append(np.mean(batch))

total = 0.0
for value in m.table: total += value
for i in range(n): m.table[i] = m.table[i + 1] + total
return total, 0.5 in m.table

work = [0.0] * n
for i in range(1, n): work[i] = work[i - 1] + i
return work, list(reversed(work)), sorted(work, reverse=True), work + [1.0]

stack, total = [(0, n)], 0
while stack:
    low, high = stack.pop()
    total += high - low
    if high - low > 1:
        mid = (low + high) // 2; stack.append((low, mid)); stack.append((mid, high))
return total

items = [x, 1, "a"]; items.insert(0, None); items += (2, 3); items.reverse(); del items[0]
items[1:2] = [4, 5]; first, *middle, last = items
return items.pop(), items, first, middle, last, [*middle, *range(2)], (1, 2).index(2), items.copy()

m.layers[0], m.layers[1] = m.layers[1], m.layers[0]
return m.alias.layers[0].weight

return [x * i for i in range(n)], [(i, j) for i in range(2) for j in "ab"], [v for v in x if v > 2]

for _ in range(n):
    for name, value in m.params.items(): m.params[name] = value * 0.5 + 1
return {k: v * 2 for k, v in m.params.items()}, list(m.params), len(m.params), "w" in m.params

d = dict(zip("ab", (x, 2))) | {"c": 3}; d.update(e=4); d.update([("f", 5)]); del d["b"]
return (d.pop("c"), d.pop("z", 0), d.get("z"), d.setdefault("g", x), {**d, 1: 2}, d.copy(),
    d.values())

stats = {"n": 0, "sum": 0.0}
for i in range(n):
    stats["n"] += 1; stats["sum"] += x[0]
    if i > 3: stats["late"] = i
return stats

for i in range(n): m.counts[i % 7] = m.counts.get(i % 7, 0) + 1
return len(m.counts), 3 in m.counts

results = {}
for i in range(n): results[i, 0] = x * i
return results

counts = collections.defaultdict(int)
for i in range(n):
    counts[i % 3] += 1
    m.series["loss"].append(x[0] * i)
return dict(a=counts[0])

layers = {f"W{i}": x * i for i in range(3)}
return sum(layers["W" + str(i)] for i in range(3)), "%d-%s" % (1, "a"), "a,b".split(",")

s = {1, 2, 3}; s.add(9); s.discard(1); t = {k * 8 for k in range(3)} | s
return s, t, len(t), n in {3, 4}, 9 in s, list(t), set("ab") == {"a", "b"}

found = set()
for i in range(n):
    if i * i % 7 not in found: found.add(i * i % 7)
    m.seen.add(i)
return found, len(m.seen)

for i in range(n):
    m.window.append(m.window[-1] + 1.0)
return len(m.window), np.mean(m.window), m.window.popleft()

return (f"{x[0]:.3f} {n!r:>5} {x.shape} {m.mode.name}", "{} {}".format(n, 2.5),
    "-".join(str(v) for v in (n, 2)))

match m.params:
    case {"w": w, **rest}: x = x * w + rest["b"]
match m.point, n:
    case Point(a, y=2.0), 3: return x * a
    case Point(), int(k) if k > 40: return x + k
match [x, 1, 2]:
    case [first, *_, 3]: return first
    case [first, *others]: return others

for frame in m.frames:
    frame *= 0.5
    m.frames[0][1] += frame.sum()
kept = [x]
for i in range(n):
    kept.append(x); kept[0][0] += 1; x = x + kept[i // 2]
return kept

for row in m.rows: row[0] += row[1]; m.rows[0].append(row[0])
table = [[0.0] * n for _ in range(n)]
for i in range(1, n):
    for j in range(1, n): table[i][j] = table[i - 1][j] + table[i][j - 1] + 1
return table

mixed = [1]
for i in range(n): mixed.append(x[0] * mixed[0] + mixed[-1])
return mixed

a, b, moves = "kitten" * 10, "sitting" * 10, []
for i in range(n): moves.append("M" if a[i] == b[i] else b[i])
return "".join(reversed(moves))

items = [3.0, x[0].item(), 1.0]; items.sort()
return items, sorted(m.layers, key=lambda k: k.weight), sorted(m.params, key=len, reverse=True)

recent = collections.deque(maxlen=3)
for i in range(n): recent.append(x[0] * i)
return sum(recent), list(recent), (1, 2) < (1, n), x.shape > (2,), range(2, n, 3)[-1]

queue = []
for i in range(n): heapq.heappush(queue, (x[0] * (i % 5), i))
return heapq.heappop(queue), bisect.bisect(m.table, 3.2)

results = {}
for i in range(n): results[i] = x[0] * i
for key, value in results.items(): results[key] = value + 1
return sum(results.values()), [k for k in results if k > 3], max(results, key=results.get)

items = [1, 2]; spent, waiting = iter(items), iter(items)
for _ in spent: next(waiting)
items.append(9)
return list(spent), list(waiting)

records = []
for i in range(n):
    records.append({"step": i, "x": x * i, "name": "a"})
    records[0]["step"] += records[-1]["step"]
return [r["x"][0] for r in records if r["name"] == "a"], records

items = [*m.layers, None, 3]; items.remove(None)
m.table.remove(m.table[n])
return items, items.index(m.layers[1]), items.count(3), m.table.index(2.5)
"""

RESUMED = """
return m.table.index(-x[1])

m.layers.remove(m)

for i in range(n):
    m.counts[i] = x[0]
    if len(m.counts) > 5: del m.counts[next(iter(m.counts))]

for i in range(n): m.counts[i] = 1
for key in m.counts: m.counts[key + 5] = 2

for i in range(n): m.counts[i] = 1
for key, value in m.counts.items(): x[key] += value

for value in m.window: m.window.append(value)

for i in range(n): m.history.append(x[i])

for i in range(n): m.params[f"k{i % 2}"] = x[i]

for key in m.params: m.params[key + "2"] = x

d = {"a": x, "b": x + 1, "c": x + 2}
for key, value in d.items(): d[key] = noisy(value) * 2
return d

order = {}
for i in range(n):
    if i == 2: order["first"] = i
    if i == 1: order["second"] = i
return order

m.frames[9] = m.frames[9][::-1]; m.frames[12].flags.writeable = False; noisy(0)
for frame in m.frames: frame += 1

first, second = m.params["w"], m.params["missing"]

a, b = [x, x, x]

items = [x]; items.append(items); noisy(0)
return items[1] is items

return f"{x}", "%d" % x[0], f"{n:c}"
"""


@pytest.mark.parametrize("body", **snippets(WHOLE))
def test_captured_whole(body):
    check_whole(body)


@pytest.mark.parametrize("body", **snippets(RESUMED))
def test_resumed(body):
    check_resumed(body)
