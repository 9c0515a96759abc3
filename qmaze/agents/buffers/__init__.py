"""Array-based data structures that several agents share, usable from compiled code."""
