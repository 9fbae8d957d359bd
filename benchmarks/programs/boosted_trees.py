"""Gradient boosted regression trees from scratch, on the Friedman #1 problem."""

import numpy as np


class TreeNode:
    def __init__(self, value=None, feature=None, threshold=None, left=None, right=None):
        self.value = value
        self.feature = feature
        self.threshold = threshold
        self.left = left
        self.right = right

    def is_leaf(self):
        return self.value is not None


class RegressionTree:
    def __init__(self, max_depth=3, min_leaf=5):
        self.max_depth = max_depth
        self.min_leaf = min_leaf
        self.root = None

    def fit(self, X, y):
        self.root = self._grow(X, y, 0)
        return self

    def _best_split(self, X, y):
        n, n_features = X.shape
        best_gain, best_feature, best_threshold = 0, None, None
        total = y.sum()
        for feature in range(n_features):
            order = np.argsort(X[:, feature])
            xs, ys = X[order, feature], y[order]
            left = 0
            for i in range(1, n):
                left += ys[i - 1]
                if i < self.min_leaf or n - i < self.min_leaf or xs[i] == xs[i - 1]:
                    continue
                gain = left**2 / i + (total - left) ** 2 / (n - i) - total**2 / n
                if gain > best_gain:
                    best_gain, best_feature = gain, feature
                    best_threshold = (xs[i] + xs[i - 1]) / 2
        return best_feature, best_threshold

    def _grow(self, X, y, depth):
        if depth >= self.max_depth or len(y) < 2 * self.min_leaf:
            return TreeNode(value=np.mean(y))
        feature, threshold = self._best_split(X, y)
        if feature is None:
            return TreeNode(value=np.mean(y))
        mask = X[:, feature] <= threshold
        left = self._grow(X[mask], y[mask], depth + 1)
        right = self._grow(X[~mask], y[~mask], depth + 1)
        return TreeNode(feature=feature, threshold=threshold, left=left, right=right)

    def _traverse(self, x, node):
        if node.is_leaf():
            return node.value
        if x[node.feature] <= node.threshold:
            return self._traverse(x, node.left)
        return self._traverse(x, node.right)

    def predict(self, X):
        return np.array([self._traverse(x, self.root) for x in X])


class GradientBoosting:
    def __init__(self, n_trees=100, learning_rate=0.1, max_depth=3):
        self.n_trees = n_trees
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.trees = []

    def fit(self, X, y):
        self.base = y.mean()
        prediction = np.full(len(y), self.base)
        for _ in range(self.n_trees):
            tree = RegressionTree(self.max_depth).fit(X, y - prediction)
            prediction += self.learning_rate * tree.predict(X)
            self.trees.append(tree)

    def predict(self, X):
        return self.base + self.learning_rate * sum(tree.predict(X) for tree in self.trees)


def friedman(n, rng):
    X = rng.random((n, 8))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, y + rng.normal(size=n)


if __name__ == "__main__":
    rng = np.random.default_rng(7)
    X_train, y_train = friedman(800, rng)
    X_test, y_test = friedman(400, rng)
    model = GradientBoosting(n_trees=130, max_depth=4)
    model.fit(X_train, y_train)
    print("train MSE", np.mean((model.predict(X_train) - y_train) ** 2))
    print("test MSE ", np.mean((model.predict(X_test) - y_test) ** 2))
