# Figure 4.1 of Sutton & Barto. Try: qmaze solve sample:corners --policy random --sweeps 3
maze: |
  G...
  .S..
  ....
  ...G
legend: {G: goal}
settings: {gamma: 1, goal_reward: -1}
