# The book grid of Berkeley's CS188. In a terminal cell, any action terminates the episode.
maze: |
  ...a
  .#.b
  S...
legend:
  a: {kind: goal, reward: 1, when: leave}
  b: {kind: pit, reward: -1, when: leave}
settings: {gamma: 0.9, step_reward: 0, slip: 0.2}
