# The bridge of Berkeley's CS188. Try --slip 0.01.
maze: |
  #xxxxx#
  aS....b
  #xxxxx#
legend:
  a: {kind: goal, reward: 1, when: leave}
  b: {kind: goal, reward: 10, when: leave}
  x: {kind: pit, reward: -100, when: leave}
settings: {gamma: 0.9, step_reward: 0, slip: 0.2}
