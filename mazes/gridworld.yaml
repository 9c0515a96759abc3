# Example 3.5 of Sutton & Barto. A continuing task, with no terminal state.
maze: |
  .A.B.
  .....
  S..b.
  .....
  .a...
legend:
  A: {to: a, reward: 10, when: leave}
  B: {to: b, reward: 5, when: leave}
settings: {gamma: 0.9, step_reward: 0, bump_reward: -1}
