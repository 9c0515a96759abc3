# Example 6.7 of Sutton & Barto. Left has expected return -0.1, but Q-learning initially prefers it.
# In the book, each action in B has a Gaussian reward with mean -0.1 and variance 1. The three
# outcomes here have that distribution's first five moments.
gamma: 1
start: A
terminal: [end]
transitions:
  - {from: A, action: left, to: B}
  - {from: A, action: right, to: end}
  - {from: B, action: b0, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b0, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b0, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b1, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b1, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b1, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b2, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b2, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b2, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b3, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b3, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b3, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b4, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b4, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b4, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b5, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b5, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b5, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b6, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b6, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b6, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b7, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b7, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b7, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b8, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b8, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b8, to: end, reward: 1.63205, probability: 1/6}
  - {from: B, action: b9, to: end, reward: -1.83205, probability: 1/6}
  - {from: B, action: b9, to: end, reward: -0.1, probability: 2/3}
  - {from: B, action: b9, to: end, reward: 1.63205, probability: 1/6}
