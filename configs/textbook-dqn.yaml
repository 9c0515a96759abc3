# Online deep Q-learning: after each transition, one gradient descent step on
# [r + gamma max Q(s', .) - Q(s, a)]^2 for that transition alone. It suits small mazes.
algorithm: dqn
episodes: 500
max_steps: 200
starts: fixed
gamma: 0.9
epsilon: 0.9
epsilon_decay: 1
q_init: 0
encoding: one-hot
hidden: 64x64
learning_rate: 0.001
learning_rate_halving: none
# No replay buffer, target network or reward scaling.
replay_size: 1
batch_size: 1
warmup: 0
target_sync: 1
double: false
reward_scale: 1
