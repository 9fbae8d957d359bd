"""Q-learning against SARSA and expected SARSA on the cliff walk (Sutton and Barto, example 6.6)."""

import argparse

import numpy as np
from tqdm import trange


class CliffWorld:
    MOVES = {0: (-1, 0), 1: (0, 1), 2: (1, 0), 3: (0, -1)}

    def __init__(self, height=4, width=12):
        self.height, self.width = height, width
        self.start, self.goal = (height - 1, 0), (height - 1, width - 1)

    def reset(self):
        self.position = self.start
        return self.position

    def step(self, action):
        dr, dc = self.MOVES[action]
        r = min(max(self.position[0] + dr, 0), self.height - 1)
        c = min(max(self.position[1] + dc, 0), self.width - 1)
        if r == self.height - 1 and 0 < c < self.width - 1:
            return self.reset(), -100, False
        self.position = (r, c)
        return self.position, -1, self.position == self.goal


class Agent:
    def __init__(self, env, alpha=0.5, gamma=1.0, epsilon=0.1):
        self.Q = np.zeros((env.height, env.width, 4))
        self.alpha, self.gamma, self.epsilon = alpha, gamma, epsilon

    def act(self, state):
        if np.random.rand() < self.epsilon:
            return np.random.randint(4)
        return int(np.argmax(self.Q[state]))

    def learn(self, state, action, reward, next_state, next_action):
        target = reward + self.gamma * self.bootstrap(next_state, next_action)
        self.Q[state][action] += self.alpha * (target - self.Q[state][action])


class QLearning(Agent):
    def bootstrap(self, state, action):
        return np.max(self.Q[state])


class Sarsa(Agent):
    def bootstrap(self, state, action):
        return self.Q[state][action]


class ExpectedSarsa(Agent):
    def bootstrap(self, state, action):
        q = self.Q[state]
        return (1 - self.epsilon) * q.max() + self.epsilon * q.mean()


def run_episode(env, agent):
    state = env.reset()
    action = agent.act(state)
    total, done = 0, False
    while not done:
        next_state, reward, done = env.step(action)
        next_action = agent.act(next_state)
        agent.learn(state, action, reward, next_state, next_action)
        state, action = next_state, next_action
        total += reward
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=14)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--progress", action="store_true")
    args = parser.parse_args()

    np.random.seed(0)
    env = CliffWorld()
    for cls in (QLearning, Sarsa, ExpectedSarsa):
        returns = np.zeros((args.runs, args.episodes))
        for run in trange(args.runs, disable=not args.progress):
            agent = cls(env)
            for episode in range(args.episodes):
                returns[run, episode] = run_episode(env, agent)
        print(f"{cls.__name__:14s} return {returns[:, -100:].mean()}  V(start) {agent.Q[env.start].max()}")


if __name__ == "__main__":
    main()
