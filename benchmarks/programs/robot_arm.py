"""Trace a figure of eight with a six-axis arm: damped least-squares inverse kinematics."""

import numpy as np

from kinematics import transforms as tf

# a, alpha, d (UR5)
DH = [
    (0.0, np.pi / 2, 0.089159),
    (-0.425, 0.0, 0.0),
    (-0.39225, 0.0, 0.0),
    (0.0, np.pi / 2, 0.10915),
    (0.0, -np.pi / 2, 0.09465),
    (0.0, 0.0, 0.0823),
]


def forward(q):
    frames = [np.eye(4)]
    for theta, (a, alpha, d) in zip(q, DH):
        frames.append(frames[-1] @ tf.dh_matrix(theta, d, a, alpha))
    return frames


def jacobian(frames):
    J = np.zeros((6, 6))
    tip = frames[-1][:3, 3]
    for i in range(6):
        z = frames[i][:3, 2]
        J[:3, i] = np.cross(z, tip - frames[i][:3, 3])
        J[3:, i] = z
    return J


def inverse(target, q, damping=0.05, tol=1e-9, max_iter=50):
    for it in range(max_iter):
        frames = forward(q)
        err = tf.pose_error(frames[-1], target)
        if np.linalg.norm(err) < tol:
            break
        J = jacobian(frames)
        q = q + J.T @ np.linalg.solve(J @ J.T + damping**2 * np.eye(6), err)
    return q, it


def follow(q, n):
    home = forward(q)[-1]
    path, total = [], 0
    for t in np.linspace(0, 2 * np.pi, n):
        target = tf.translation(0.1 * np.sin(t), 0.05 * np.sin(2 * t), 0) @ home @ tf.rot_z(0.3 * np.sin(t))
        q, its = inverse(target, q)
        total += its
        path.append(q)
    return np.array(path), total


if __name__ == "__main__":
    path, total = follow(np.array([0.3, -1.2, 1.4, -0.9, -1.3, 0.2]), 3400)
    print("iterations:", total)
    print("joint travel:", np.abs(np.diff(path, axis=0)).sum(axis=0).tolist())
    print("final pose:", path[-1].tolist())
