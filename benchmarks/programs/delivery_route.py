"""Plan a delivery round: nearest neighbour, then simulated annealing, then 2-opt."""

import math
import random


class Stop:
    def __init__(self, name, x, y):
        self.name = name
        self.x = x
        self.y = y

    def distance_to(self, other):
        return math.sqrt((self.x - other.x) ** 2 + (self.y - other.y) ** 2)


def tour_length(tour, dist):
    return sum(dist[tour[i - 1]][tour[i]] for i in range(len(tour)))


def nearest_neighbour(dist):
    unvisited = set(range(1, len(dist)))
    tour = [0]
    while unvisited:
        nxt = min(unvisited, key=lambda j: dist[tour[-1]][j])
        unvisited.remove(nxt)
        tour.append(nxt)
    return tour


def anneal(tour, dist, t_start=30.0, t_end=0.5, cooling=0.97, moves=17000):
    n = len(tour)
    current = tour_length(tour, dist)
    best, best_tour = current, tour[:]
    temperature = t_start
    while temperature > t_end:
        for _ in range(moves):
            i = random.randint(1, n - 2)
            j = random.randint(i + 1, n - 1)
            a, b, c, d = tour[i - 1], tour[i], tour[j], tour[(j + 1) % n]
            delta = dist[a][c] + dist[b][d] - dist[a][b] - dist[c][d]
            if delta < 0 or random.random() < math.exp(-delta / temperature):
                tour[i : j + 1] = reversed(tour[i : j + 1])
                current += delta
                if current < best:
                    best, best_tour = current, tour[:]
        temperature *= cooling
    return best_tour


def two_opt(tour, dist):
    n = len(tour)
    improved = True
    while improved:
        improved = False
        for i in range(1, n - 1):
            for j in range(i + 1, n):
                a, b, c, d = tour[i - 1], tour[i], tour[j], tour[(j + 1) % n]
                if dist[a][c] + dist[b][d] < dist[a][b] + dist[c][d] - 1e-9:
                    tour[i : j + 1] = tour[i : j + 1][::-1]
                    improved = True
    return tour


def main():
    random.seed(2024)
    stops = [Stop(f"customer {k}", random.uniform(0, 1000), random.uniform(0, 1000)) for k in range(550)]
    dist = [[a.distance_to(b) for b in stops] for a in stops]
    tour = nearest_neighbour(dist)
    print("greedy  ", tour_length(tour, dist))
    print("2-opt   ", tour_length(two_opt(tour[:], dist), dist))
    tour = anneal(tour, dist)
    print("annealed", tour_length(tour, dist))
    tour = two_opt(tour, dist)
    print("polished", tour_length(tour, dist))
    print(" -> ".join(stops[k].name for k in tour[:5]))


if __name__ == "__main__":
    main()
