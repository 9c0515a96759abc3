# For sample:three-states: a learning rate that is convenient for hand calculation.
alpha: 0.5
q_init: 0
