# Entering p teleports the agent to q.
maze: |
  Sp#q.G
legend:
  p: {to: q}
settings: {gamma: 1, goal_reward: -1}
