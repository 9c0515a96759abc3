"""Bellman backups on the learned model in decreasing order of value, as in Dijkstra's algorithm.

The Q-table starts below every return, so a state's value is final when it is the highest in the
priority queue. On a maze, one backup per transition is therefore enough.
"""

from math import inf

from qmaze.agents.algorithms.explore_sweep.agent import UNVISITED_DEPTH, BaseExploreSweep
from qmaze.agents.buffers.transition_model import NO_INDEX
from qmaze.jit.kernels import register_kernel
from qmaze.mdp.model import NONTERMINAL


@register_kernel
def propagate_values(agent: BaseExploreSweep) -> None:
    """Run one planning pass over all known transitions, starting from the terminal states."""
    is_closed, queue = agent.scratch.visited, agent.scratch.priority_queue
    build_predecessor_lists(agent)
    agent.changed_entry_count = 0
    for state in range(len(is_closed)):
        if agent.terminal_kinds[state] != NONTERMINAL:
            queue.push(state, inf)
    for state in range(len(is_closed)):
        # States with no path to a terminal state are processed when the queue is empty.
        if queue.size == 0 and not is_closed[state] and agent.depth[state] != UNVISITED_DEPTH:
            queue.push(state, 0.0)
        while queue.size:
            update_predecessors(agent, queue.pop())
    for state in range(len(is_closed)):
        is_closed[state] = 0


@register_kernel
def build_predecessor_lists(agent: BaseExploreSweep) -> None:
    """Build, for each state, a linked list of the known transitions that enter it."""
    predecessor_head, predecessor_next = (
        agent.scratch.transition_links,
        agent.scratch.predecessor_next,
    )
    action_count = len(agent.q[0])
    for state in range(len(predecessor_head)):
        predecessor_head[state] = NO_INDEX
    for state in range(len(predecessor_head)):
        for action in range(action_count):
            next_state, transition = agent.successor[state][action], state * action_count + action
            if next_state >= 0:
                predecessor_next[transition], predecessor_head[next_state] = (
                    predecessor_head[next_state],
                    transition,
                )


@register_kernel
def update_predecessors(agent: BaseExploreSweep, next_state: int) -> None:
    """Set Q(s, a) <- r + gamma max Q(s', .) for each known transition into `next_state`."""
    q, scratch = agent.q, agent.scratch
    scratch.visited[next_state] = 1
    discounted_value = agent.gamma * max(q[next_state])
    transition = scratch.transition_links[next_state]
    while transition != NO_INDEX:
        state, action = divmod(transition, len(q[0]))
        target = float(agent.reward[state][action]) + discounted_value
        agent.changed_entry_count += q[state][action] != target
        agent.update_count += 1
        q[state][action] = target
        if not scratch.visited[state]:
            scratch.priority_queue.push(state, target)
        transition = scratch.predecessor_next[transition]
