"""Streaming QRS detection: a generator pipeline that runs on a worker thread."""

import queue
import threading

import numpy as np
from scipy import signal

FS = 360


def synthetic_ecg(seconds, rng):
    t = np.arange(seconds * FS) / FS
    phase = (1.15 * t + 0.4 * np.sin(2 * np.pi * t / 17)) % 1
    ecg = 0.2 * np.sin(2 * np.pi * 0.3 * t) + 0.03 * rng.standard_normal(t.size)
    for centre, width, height in [(0.2, 0.025, 0.15), (0.4, 0.01, 1.1), (0.43, 0.01, -0.25), (0.7, 0.04, 0.3)]:
        ecg += height * np.exp(-0.5 * ((phase - centre) / width) ** 2)
    return ecg


class Biquad:
    def __init__(self, section):
        self.b0, self.b1, self.b2, _, self.a1, self.a2 = section
        self.z1 = self.z2 = 0.0

    def __call__(self, x):
        y = self.b0 * x + self.z1
        self.z1 = self.b1 * x - self.a1 * y + self.z2
        self.z2 = self.b2 * x - self.a2 * y
        return y


def bandpass(samples, sections):
    for x in samples:
        for section in sections:
            x = section(x)
        yield x


def slope_energy(samples, width):
    window = [0.0] * width
    total = last = 0.0
    for n, x in enumerate(samples):
        e = (x - last) ** 2
        last = x
        total += e - window[n % width]
        window[n % width] = e
        yield total / width


def detect(samples, refractory=int(0.25 * FS)):
    level, last_beat = 1e-4, -refractory
    beats = []
    for n, x in enumerate(samples):
        level = max(0.999 * level, x)
        if x > 0.5 * level and n - last_beat > refractory:
            beats.append(n)
            last_beat = n
    return beats


def worker(inbox, results):
    sos = signal.butter(2, [5, 15], btype="band", fs=FS, output="sos")
    while (job := inbox.get()) is not None:
        patient, ecg = job
        sections = [Biquad(s) for s in sos]
        results[patient] = detect(slope_energy(bandpass(ecg, sections), int(0.1 * FS)))


def main():
    inbox, results = queue.Queue(), {}
    thread = threading.Thread(target=worker, args=(inbox, results))
    thread.start()
    rng = np.random.default_rng(11)
    for patient in range(14):
        inbox.put((patient, synthetic_ecg(240, rng)))
    inbox.put(None)
    thread.join()
    for patient, beats in results.items():
        rr = np.diff(beats) / FS
        print(patient, len(beats), 60 / rr.mean(), np.sqrt(np.mean(np.diff(rr) ** 2)))


if __name__ == "__main__":
    main()
