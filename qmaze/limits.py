"""Size limits of the inputs. An input beyond a limit is rejected before it is processed."""

MAX_MAZE_SIDE = 4096
MAX_MAZE_CELLS = MAX_MAZE_SIDE * MAX_MAZE_SIDE
# Large enough for the largest maze as an array of 64-bit numbers.
MAX_FILE_BYTES = 130 * 2**20
MAX_IMAGE_PIXELS = 8192 * 8192

MAX_YAML_BYTES = 8 * 2**20
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 5_000_000
# A few lines of aliases can expand to billions of values.
MAX_YAML_ALIAS_VALUES = 1_000_000
MAX_JSON_VALUES = 16_000_000

# Large enough for a million transitions as indented JSON.
MAX_MDP_BYTES = 256 * 2**20
# Applies to PyYAML's parser; utils/fast_yaml.py reads long lists without it.
MAX_MDP_YAML_BYTES = 32 * 2**20

MAX_CSV_TABLE_BYTES = 16 * 2**20

# States x actions x outcomes, for a stochastic maze or an MDP file.
MAX_OUTCOMES = 1024 * 1024 * 4 * 3
# Cells x inventory values, in a maze with keys, coins or food.
MAX_PICKUP_STATES = 2**22
# Discrete observations of an environment without a transition table.
MAX_OBSERVATIONS = 2**20
MAX_WIND = 100
MAX_STAGE_CHANGES = 100
MAX_EPISODES = 10_000_000
# Steps of one evaluation episode, during which compiled code cannot be interrupted.
MAX_EVALUATION_STEPS = 100_000_000
# Keeps the return of the longest episode far below the largest float.
MAX_REWARD = 1e12

# The input size and the action count of function approximation in a Gymnasium environment.
MAX_OBSERVATION_SIZE, MAX_VECTOR_ACTIONS = 4096, 1024
MAX_NETWORK_LAYERS = 8
MAX_NETWORK_WIDTH = 2048
# Total memory of the online and target networks, gradient, Adam moments, batch and replay buffer.
MAX_NETWORK_BYTES = 400 * 2**20

# Lines of a text maze, or rows of a list: each costs far more time and memory than a cell does.
MAX_MAZE_LINES = 2**20
# Distinct symbols in one maze. Each has a one-byte code.
MAX_MAZE_SYMBOLS = 250
MAX_TRACE_STEPS = 100_000

MAX_SWEEP_RUNS = 10_000_000
# Mazes x varied settings. Each combination is validated before the first run.
MAX_SWEEP_COMBINATIONS = 10_000
MAX_SWEEP_JOBS = 1024

# The number of runs in one figure, and of mazes in one figure of a sweep.
MAX_PLOTTED_RUNS = 12
MAX_PLOTTED_MAZES = 6
