"""Navigate the learned model to frontier states: visited states that have untried actions."""

from qmaze.agents.algorithms.explore_sweep.agent import UNTRIED, UNVISITED_DEPTH, BaseExploreSweep
from qmaze.agents.algorithms.explore_sweep.planning import propagate_values
from qmaze.agents.base import NO_ACTION, SIGNAL_CONTINUE, SIGNAL_EVALUATE, SIGNAL_EXHAUSTED
from qmaze.agents.buffers.transition_model import NO_INDEX, IndexArray
from qmaze.agents.policy import find_argmax
from qmaze.envs.base import DEFAULT_START
from qmaze.jit.kernels import register_kernel
from qmaze.mdp.model import GOAL, NONTERMINAL

# The steps per visited state between calls of `rebuild_depths`, which amortises their cost.
DEPTH_REBUILD_INTERVAL = 8


@register_kernel
def choose_start_state(agent: BaseExploreSweep) -> int:
    """With random starts, return the next state that has an untried action."""
    if not agent.is_exploring and agent.uses_pruning:
        # The shortest path did not meet the stopping criterion, so explore the pruned states.
        agent.uses_pruning, agent.goal_depth, agent.cursor = False, UNVISITED_DEPTH, 0
    state = find_next_target(agent, agent.random_start_states, len(agent.random_start_states))
    return DEFAULT_START if state == NO_INDEX else state


@register_kernel
def begin_episode(agent: BaseExploreSweep, start: int) -> None:
    """Plan a path to a frontier state. If there is none, update `q` and act greedily."""
    agent.is_exploring, agent.planned_action_count = True, 0
    if agent.cursor < len(agent.random_start_states):
        update_depth(agent, start, 0, 0)
        return
    if len(agent.random_start_states) == 0:
        update_depth(agent, start, 0, 0)
        elapsed_steps = agent.steps_since_rebuild
        target = find_next_target(agent, agent.visited_states, agent.visited_count)
        if elapsed_steps > (
            0 if target == NO_INDEX else DEPTH_REBUILD_INTERVAL * agent.visited_count
        ):
            rebuild_depths(agent, start)
            target = find_next_target(agent, agent.visited_states, agent.visited_count)
        if target != NO_INDEX:
            build_action_plan(agent, agent.parent_transition, start, target)
            return
    if agent.changed_entry_count or agent.new_transition_count:
        propagate_values(agent)
    agent.is_exploring, agent.greedy_step_count, agent.new_transition_count = False, 0, 0


@register_kernel
def choose_action(agent: BaseExploreSweep, state: int) -> int:
    if not agent.is_exploring:
        return select_greedy_action(agent, state)
    if agent.planned_action_count == 0:
        action = find_untried_action(agent, state)
        if action != NO_ACTION or not find_nearest_frontier(agent, state):
            return action
    agent.planned_action_count -= 1
    return int(agent.planned_actions[agent.planned_action_count])


@register_kernel
def record_transition(
    agent: BaseExploreSweep,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
) -> None:
    agent.visits[state] += 1
    agent.steps_since_rebuild += 1
    if agent.successor[state][action] == UNTRIED:
        agent.successor[state][action], agent.reward[state][action] = next_state, reward
        agent.new_transition_count += 1
    update_depth(agent, next_state, agent.depth[state] + 1, state * len(agent.q[0]) + action)


@register_kernel
def end_episode(agent: BaseExploreSweep, state: int, outcome: int, steps: int) -> None:
    agent.terminal_kinds[state] = outcome
    if outcome == GOAL and agent.uses_pruning:
        agent.goal_depth = min(agent.goal_depth, agent.depth[state])
    if agent.is_exploring:
        agent.trainer_signal = SIGNAL_CONTINUE
    else:
        agent.trainer_signal = (
            SIGNAL_EVALUATE if agent.uses_pruning or agent.changed_entry_count else SIGNAL_EXHAUSTED
        )


@register_kernel
def select_greedy_action(agent: BaseExploreSweep, state: int) -> int:
    agent.greedy_step_count += 1
    if agent.greedy_step_count > agent.visited_count:
        return NO_ACTION  # the greedy policy has a cycle
    return find_argmax(agent.q[state])


@register_kernel
def find_untried_action(agent: BaseExploreSweep, state: int) -> int:
    """Return an untried action of `state` that is not pruned, or `NO_ACTION`."""
    is_pruned = agent.uses_pruning and agent.depth[state] + 1 >= agent.goal_depth
    if agent.terminal_kinds[state] == NONTERMINAL and not is_pruned:
        for action in range(len(agent.q[0])):
            if agent.successor[state][action] == UNTRIED:
                return action
    return NO_ACTION


@register_kernel
def update_depth(agent: BaseExploreSweep, state: int, depth: int, transition: int) -> None:
    """Relax the depth of `state`, which `transition` reaches in `depth` steps from the start."""
    if depth < agent.depth[state]:
        if agent.depth[state] == UNVISITED_DEPTH:
            agent.visited_states[agent.visited_count] = state
            agent.visited_count += 1
        agent.depth[state], agent.parent_transition[state] = depth, transition


@register_kernel
def find_next_target(agent: BaseExploreSweep, states: IndexArray, count: int) -> int:
    """Advance the cursor to a frontier state among the first `count` of `states`, and return it."""
    while agent.cursor < count:
        state = int(states[agent.cursor])
        if find_untried_action(agent, state) != NO_ACTION:
            return state
        agent.cursor += 1
    return NO_INDEX


@register_kernel
def rebuild_depths(agent: BaseExploreSweep, start: int) -> None:
    """Recompute exact depths by breadth-first search, which sorts `visited_states` by depth."""
    for state in range(len(agent.depth)):
        agent.depth[state] = UNVISITED_DEPTH
    agent.visited_count = agent.cursor = agent.steps_since_rebuild = 0
    update_depth(agent, start, 0, 0)
    index, action_count = 0, len(agent.q[0])
    while index < agent.visited_count:
        state = agent.visited_states[index]
        index += 1
        if agent.terminal_kinds[state] == GOAL and agent.uses_pruning:
            agent.goal_depth = min(agent.goal_depth, agent.depth[state])
        for action in range(action_count):
            next_state = agent.successor[state][action]
            if next_state >= 0:
                update_depth(
                    agent, next_state, agent.depth[state] + 1, state * action_count + action
                )


@register_kernel
def find_nearest_frontier(agent: BaseExploreSweep, origin: int) -> bool:
    """Plan a path from `origin` to the nearest frontier state, and return whether one was found.

    The search is bounded, because beyond some distance a new episode is cheaper.
    """
    scratch = agent.scratch
    visited, queue, links = scratch.visited, scratch.search_queue, scratch.transition_links
    max_expansions, action_count = 256 + 4 * agent.depth[origin], len(agent.q[0])
    queue[0], visited[origin] = origin, 1
    index, count, target = 0, 1, NO_INDEX
    while index < min(count, max_expansions) and target == NO_INDEX:
        state = queue[index]
        index += 1
        for action in range(action_count):
            next_state = agent.successor[state][action]
            if next_state >= 0 and not visited[next_state]:
                queue[count], visited[next_state] = next_state, 1
                links[next_state] = state * action_count + action
                count += 1
                if find_untried_action(agent, next_state) != NO_ACTION:
                    target = next_state
                    break
    for index in range(count):
        visited[queue[index]] = 0
    if target != NO_INDEX:
        build_action_plan(agent, links, origin, target)
    return target != NO_INDEX


@register_kernel
def build_action_plan(agent: BaseExploreSweep, links: IndexArray, origin: int, target: int) -> None:
    """Fill `planned_actions` by following `links` backwards from `target` to `origin`."""
    length, action_count = 0, len(agent.q[0])
    while target != origin and length < len(agent.planned_actions):
        target, agent.planned_actions[length] = divmod(int(links[target]), action_count)
        length += 1
    agent.planned_action_count = length
