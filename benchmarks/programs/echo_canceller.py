"""A telephone signal chain, block by block: biquad filters, an NLMS echo canceller and a compressor."""

import math

import numpy as np

RATE = 8000
BLOCK = 160


class Biquad:
    __slots__ = ("a1", "a2", "b0", "b1", "b2", "z1", "z2")

    def __init__(self, b, a):
        self.b0, self.b1, self.b2 = (c / a[0] for c in b)
        self.a1, self.a2 = a[1] / a[0], a[2] / a[0]
        self.z1 = self.z2 = 0.0

    @classmethod
    def design(cls, kind, cutoff, q=0.7071):
        w = 2 * math.pi * cutoff / RATE
        alpha, c = math.sin(w) / (2 * q), math.cos(w)
        match kind:
            case "lowpass":
                b = [(1 - c) / 2, 1 - c, (1 - c) / 2]
            case "highpass":
                b = [(1 + c) / 2, -1 - c, (1 + c) / 2]
            case "notch":
                b = [1.0, -2 * c, 1.0]
        return cls(b, [1 + alpha, -2 * c, 1 - alpha])

    def __call__(self, block):
        out = np.empty_like(block)
        for n, x in enumerate(block):
            y = self.b0 * x + self.z1
            self.z1 = self.b1 * x - self.a1 * y + self.z2
            self.z2 = self.b2 * x - self.a2 * y
            out[n] = y
        return out


class EchoCanceller:
    def __init__(self, taps, mu=0.3):
        self.weights = np.zeros(taps)
        self.memory = np.zeros(taps)
        self.mu = mu

    def cancel(self, far, near):
        errors = []
        for x, d in zip(far, near):
            self.memory[1:] = self.memory[:-1]
            self.memory[0] = x
            error = d - np.dot(self.weights, self.memory)
            self.weights += self.mu * error / (1e-3 + self.memory @ self.memory) * self.memory
            errors.append(error)
        return np.array(errors)


def compressor(threshold_db, ratio, attack=0.01, release=0.0005):
    envelope = 1e-6

    def process(block):
        nonlocal envelope
        gains = np.ones(len(block))
        for n in range(len(block)):
            level = abs(block[n])
            envelope += (attack if level > envelope else release) * (level - envelope)
            over = 20 * math.log10(envelope) - threshold_db
            if over > 0:
                gains[n] = 10 ** (-over * (1 - 1 / ratio) / 20)
        return block * gains

    return process


def blocks(*signals):
    for start in range(0, len(signals[0]), BLOCK):
        yield tuple(s[start : start + BLOCK] for s in signals)


def decibels(x):
    return 10 * np.log10(np.mean(np.square(x)))


def run(far, near):
    canceller = EchoCanceller(taps=96)
    chain = [Biquad.design("highpass", 200), Biquad.design("notch", 50, q=4), Biquad.design("lowpass", 3400), compressor(-38, 3)]
    output = []
    for far_block, near_block in blocks(far, near):
        block = canceller.cancel(far_block, near_block)
        for stage in chain:
            block = stage(block)
        output.append(block)
    return np.concatenate(output), canceller.weights


if __name__ == "__main__":
    rng = np.random.default_rng(12)
    t = np.arange(40 * RATE) / RATE
    far = 0.3 * rng.standard_normal(t.size) * (0.6 + 0.4 * np.sin(2 * np.pi * 0.7 * t))
    room = rng.standard_normal(80) * np.exp(-np.arange(80) / 14) * 0.2
    voice = 0.05 * np.sin(2 * np.pi * 440 * t) * (t % 10 > 8)
    near = np.convolve(far, room)[: t.size] + voice + 0.004 * np.sin(2 * np.pi * 50 * t)

    cleaned, weights = run(far, near)
    for second in range(0, 40, 7):
        part = slice(second * RATE, (second + 1) * RATE)
        print(f"{second:2d} s: in {decibels(near[part]):6.2f} dB, out {decibels(cleaned[part]):6.2f} dB")
    print(f"misalignment {decibels(weights[:80] - room) - decibels(room):.2f} dB")
