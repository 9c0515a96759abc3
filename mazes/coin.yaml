# The coin gives its reward once per episode. The optimal path collects it.
maze: |
  c.S.G
legend:
  c: {reward: 5, once: true}
settings: {gamma: 1, goal_reward: 10}
