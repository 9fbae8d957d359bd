"""Homogeneous transforms, for robot_arm.py."""

import numpy as np
from numpy import cos, sin


def translation(x, y, z):
    T = np.eye(4)
    T[:3, 3] = x, y, z
    return T


def rot_z(angle):
    c, s = cos(angle), sin(angle)
    return np.array([[c, -s, 0, 0], [s, c, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def dh_matrix(theta, d, a, alpha):
    ct, st, ca, sa = cos(theta), sin(theta), cos(alpha), sin(alpha)
    return np.array(
        [
            [ct, -st * ca, st * sa, a * ct],
            [st, ct * ca, -ct * sa, a * st],
            [0, sa, ca, d],
            [0, 0, 0, 1],
        ]
    )


def rotation_vector(R):
    angle = np.arccos(np.clip((np.trace(R) - 1) / 2, -1.0, 1.0))
    axis = np.array([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]])
    if angle < 1e-6:
        return 0.5 * axis
    return angle / (2 * sin(angle)) * axis


def pose_error(current, target):
    dp = target[:3, 3] - current[:3, 3]
    dr = rotation_vector(target[:3, :3] @ current[:3, :3].T)
    return np.concatenate([dp, dr])
