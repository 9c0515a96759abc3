# The red key unlocks the door to the blue key, which unlocks the door to the goal.
maze: |
  S..#...#..
  .#.R.#.#.G
  .#.#.#.B..
  r#.#b#.#..
legend:
  r: {key: red}
  R: {door: red}
  b: {key: blue}
  B: {door: blue}
