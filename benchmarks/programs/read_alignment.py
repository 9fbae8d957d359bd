"""Align noisy reads to a gene with affine-gap Smith-Waterman, and find CpG islands by Viterbi."""

from collections import namedtuple

import numpy as np

BASES = "ACGT"
Scoring = namedtuple("Scoring", "match mismatch gap_open gap_extend")
Hit = namedtuple("Hit", "score start end cigar")


def encode(sequence):
    return np.array([BASES.index(base) for base in sequence], dtype=np.int8)


def mutate(sequence, rate, rng):
    out = []
    for base in sequence:
        roll = rng.random()
        if roll < rate / 4:
            continue
        if roll < rate / 2:
            out.append(BASES[rng.integers(4)])
        out.append(BASES[rng.integers(4)] if rate / 2 <= roll < rate else base)
    return "".join(out)


def smith_waterman(read, ref, scoring):
    n, m = len(read), len(ref)
    H = np.zeros((n + 1, m + 1), dtype=np.int32)
    E = np.zeros_like(H)
    F = np.zeros_like(H)
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            E[i, j] = max(H[i, j - 1] - scoring.gap_open, E[i, j - 1] - scoring.gap_extend)
            F[i, j] = max(H[i - 1, j] - scoring.gap_open, F[i - 1, j] - scoring.gap_extend)
            s = scoring.match if read[i - 1] == ref[j - 1] else scoring.mismatch
            H[i, j] = max(0, H[i - 1, j - 1] + s, E[i, j], F[i, j])

    i, j = np.unravel_index(H.argmax(), H.shape)
    score, end, moves = H[i, j], j, []
    while H[i, j] > 0:
        if H[i, j] == E[i, j]:
            moves.append("D")
            j -= 1
        elif H[i, j] == F[i, j]:
            moves.append("I")
            i -= 1
        else:
            moves.append("M")
            i, j = i - 1, j - 1
    return Hit(int(score), int(j), int(end), "".join(reversed(moves)))


def viterbi(observed, start, transition, emission):
    log_t, log_e = np.log(transition), np.log(emission)
    best = np.log(start) + log_e[:, observed[0]]
    pointers = np.zeros((len(observed), len(start)), dtype=int)
    for t in range(1, len(observed)):
        candidates = best[:, None] + log_t
        pointers[t] = candidates.argmax(axis=0)
        best = candidates.max(axis=0) + log_e[:, observed[t]]
    path = [int(best.argmax())]
    for row in pointers[:0:-1]:
        path.append(int(row[path[-1]]))
    return np.array(path[::-1])


def main():
    rng = np.random.default_rng(17)
    emission = np.array([[0.31, 0.18, 0.19, 0.32], [0.14, 0.37, 0.34, 0.15]])
    blocks = [rng.choice(4, size=rng.integers(300, 1500), p=emission[k % 2]) for k in range(80)]
    genome = "".join(BASES[b] for b in np.concatenate(blocks))

    states = viterbi(encode(genome), np.array([0.6, 0.4]), np.array([[0.9990, 0.0010], [0.0013, 0.9987]]), emission)
    print(f"{len(genome)} bases, {np.count_nonzero(np.diff(states) == 1)} islands covering {states.mean():.3%}")

    gene = genome[5000:5400]
    scoring = Scoring(match=2, mismatch=-3, gap_open=5, gap_extend=2)
    depth = np.zeros(len(gene), dtype=int)
    for number in range(18):
        offset = rng.integers(len(gene) - 80)
        hit = smith_waterman(encode(mutate(gene[offset : offset + 80], 0.08, rng)), encode(gene), scoring)
        depth[hit.start : hit.end] += 1
        if number % 4 == 0:
            print(f"read {number:2d} from {offset:3d}: score {hit.score} at {hit.start}-{hit.end}, {len(hit.cigar) - hit.cigar.count('M')} gaps")
    print(f"depth {depth.mean():.2f}, uncovered {np.sum(depth == 0)}")


if __name__ == "__main__":
    main()
