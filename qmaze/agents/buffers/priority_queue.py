"""An indexed binary max-heap on arrays, which holds each item at most once."""

import numpy as np

from qmaze.jit.structs import Struct


class IndexedPriorityQueue(Struct):
    """Slot 1 has the highest priority, and slot n is the parent of slots 2n and 2n + 1."""

    def __init__(self, capacity: int) -> None:
        self.items, self.priorities = np.zeros(capacity + 1, np.int32), np.zeros(capacity + 1)
        self.heap_indices = np.zeros(capacity, np.int32)
        """[item]: the item's slot, or 0 if it is not queued."""
        self.size = 0

    def push(self, item: int, priority: float) -> None:
        """Insert `item`, or raise its priority if it is queued with a lower one."""
        slot = int(self.heap_indices[item])
        if slot == 0:
            self.size += 1
            slot = self.size
        elif priority <= self.priorities[slot]:
            return
        while slot > 1 and self.priorities[slot // 2] < priority:
            self.set_entry(slot, self.items[slot // 2], self.priorities[slot // 2])
            slot //= 2
        self.set_entry(slot, item, priority)

    def pop(self) -> int:
        """Remove and return the item with the highest priority."""
        top_item, size = int(self.items[1]), self.size - 1
        item, priority = self.items[size + 1], self.priorities[size + 1]
        slot = 1
        while 2 * slot <= size:
            child = 2 * slot
            if child < size and self.priorities[child + 1] > self.priorities[child]:
                child += 1
            if self.priorities[child] <= priority:
                break
            self.set_entry(slot, self.items[child], self.priorities[child])
            slot = child
        self.set_entry(slot, item, priority)
        self.heap_indices[top_item], self.size = 0, size
        return top_item

    def set_entry(self, slot: int, item: int, priority: float) -> None:
        self.items[slot], self.priorities[slot], self.heap_indices[item] = item, priority, slot
