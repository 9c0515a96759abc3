# Three states, small enough to solve by hand. This command shows each update:
#
#   qmaze trace sample:three-states --actions a0,a0,a1 --alpha 0.5 --gamma 0.9
#
# The final Q-values are s0 = -0.5, 1; s1 = 1.5, 0; s2 = 0, 0.
gamma: 0.9
start: s0
terminal: [s2]
transitions:
  - {from: s0, action: a0, to: s1, reward: -1}
  - {from: s0, action: a1, to: s2, reward: 2}
  - {from: s1, action: a0, to: s2, reward: 3}
  - {from: s1, action: a1, to: s0, reward: 1}
