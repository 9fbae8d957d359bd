"""Discrete-event simulation of a call centre with impatient customers (M/G/c+M)."""

import heapq
import logging
import random
from collections import deque
from dataclasses import dataclass, field

import numpy as np

log = logging.getLogger("call_centre")

ARRIVAL, DEPARTURE = 0, 1


@dataclass
class Call:
    arrived: float
    patience: float
    duration: float


@dataclass
class Stats:
    waits: list = field(default_factory=list)
    abandoned: int = 0
    busy_time: float = 0.0


class CallCentre:
    def __init__(self, agents, rate, seed):
        self.agents = agents
        self.rate = rate
        self.rng = random.Random(seed)
        self.now = 0.0
        self.busy = 0
        self.queue = deque()
        self.events = []
        self.stats = Stats()

    def schedule(self, delay, kind):
        heapq.heappush(self.events, (self.now + delay, kind))

    def serve(self, call):
        self.busy += 1
        self.stats.waits.append(self.now - call.arrived)
        self.schedule(call.duration, DEPARTURE)

    def on_arrival(self):
        call = Call(self.now, self.rng.expovariate(1 / 3.0), self.rng.lognormvariate(1.2, 0.6))
        if self.busy < self.agents:
            self.serve(call)
        else:
            self.queue.append(call)
        self.schedule(self.rng.expovariate(self.rate), ARRIVAL)

    def on_departure(self):
        self.busy -= 1
        while self.queue:
            call = self.queue.popleft()
            if self.now - call.arrived <= call.patience:
                self.serve(call)
                break
            self.stats.abandoned += 1
            log.debug("call of %.2f abandoned", call.arrived)

    def run(self, horizon):
        self.schedule(0.0, ARRIVAL)
        while self.now < horizon:
            time, kind = heapq.heappop(self.events)
            self.stats.busy_time += self.busy * (time - self.now)
            self.now = time
            if kind == ARRIVAL:
                self.on_arrival()
            else:
                self.on_departure()
        return self.stats


def main():
    logging.basicConfig(level=logging.INFO)
    horizon = 32000
    for agents in range(18, 24):
        log.info("simulating %d agents", agents)
        stats = CallCentre(agents, 5.0, seed=agents).run(horizon)
        waits = np.array(stats.waits)
        print(agents, stats.abandoned, waits.mean(), np.percentile(waits, 95), stats.busy_time / (agents * horizon))


main()
