"""Serialise a maze, given as rows of `#.SG`, in every format that qmaze reads."""

import io
import json

import numpy as np
from PIL import Image


def generate_perfect_maze(rng, rows, cols):
    """Return a perfect maze with an outer wall, and a gap in its top and bottom."""
    grid = [["#"] * (2 * cols + 1) for _ in range(2 * rows + 1)]
    grid[1][1], stack = ".", [(1, 1)]
    while stack:
        y, x = stack[-1]
        steps = [(y - 2, x), (y + 2, x), (y, x - 2), (y, x + 2)]
        neighbors = [
            (next_y, next_x)
            for next_y, next_x in steps
            if 0 < next_y < 2 * rows and 0 < next_x < 2 * cols
        ]
        neighbors = [
            (next_y, next_x) for next_y, next_x in neighbors if grid[next_y][next_x] == "#"
        ]
        if neighbors:
            next_y, next_x = rng.choice(neighbors)
            grid[next_y][next_x] = grid[(next_y + y) // 2][(next_x + x) // 2] = "."
            stack.append((next_y, next_x))
        else:
            stack.pop()
    grid[0][rng.randrange(1, 2 * cols, 2)] = "S"
    grid[-1][rng.randrange(1, 2 * cols, 2)] = "G"
    return ["".join(row) for row in grid]


def generate_open_grid(rng, rows, cols):
    """Return a borderless grid with a few obstacles, and a random start and goal."""
    cells = ["S", "G", ".", *"#" * (rows * cols // 6)]
    cells += "." * (rows * cols - len(cells))
    rng.shuffle(cells)
    return ["".join(cells[row * cols : (row + 1) * cols]) for row in range(rows)]


def format_rows(maze):
    """Return `maze` as rows of `#.SGHC`."""
    rows = [[".#GHC"[cell] for cell in row] for row in maze.cells.tolist()]
    rows[maze.start[0]][maze.start[1]] = "S"
    return ["".join(row) for row in rows]


def replace_symbols(rows, symbols):
    """Return `rows` as nested lists, with `#.SG` mapped to the four `symbols`."""
    symbol_map = dict(zip("#.SG", symbols, strict=True))
    return [[symbol_map[cell] for cell in row] for row in rows]


def format_grid(rows, symbols="#.SG", delimiter=""):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in replace_symbols(rows, symbols))


def to_numeric_grid(rows):
    return replace_symbols(rows, (1, 0, 2, 3))


def find_symbol(rows, symbol):
    return list(divmod("".join(rows).index(symbol), len(rows[0])))


def serialize_npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def format_savetxt(rows, **options):
    stream = io.StringIO()
    np.savetxt(stream, to_numeric_grid(rows), **options)
    return stream.getvalue()


def serialize_png(pixels, mode="L"):
    stream = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).convert(mode).save(stream, "PNG")
    return stream.getvalue()


def to_grayscale(rows, scale=1):
    return np.array(replace_symbols(rows, (0, 255, 255, 255))).repeat(scale, 0).repeat(scale, 1)


def format_pandas_csv(rows):
    header = "," + ",".join(map(str, range(len(rows[0]))))
    body = format_grid(rows, "1023", ",").splitlines()
    return "\n".join([header, *(f"{index},{row}" for index, row in enumerate(body))])


def to_mapping(rows):
    maze = replace_symbols(rows, (1, 0, 0, 0))
    return {"maze": maze, "start": find_symbol(rows, "S"), "goal": find_symbol(rows, "G")}


def format_python_list(rows):
    body = "".join(
        f"    {row},  # row [{index}], it's fine\n"
        for index, row in enumerate(to_numeric_grid(rows))
    )
    return f"import numpy as np\n\n# 1 = wall\nmaze = np.array([\n{body}], dtype=int)\n"


def format_thin_walls(rows, post="+", pitch=3):
    """Return a perfect maze as a thin-wall drawing, with the start and goal beside the gaps.

    `post` is the corner character, and `pitch` the number of characters per cell.
    """
    text_lines = []
    for y, row in enumerate(rows):
        line = ""
        for x, cell in enumerate(row):
            if y % 2 == 0:
                line += post if x % 2 == 0 else ("-" if cell == "#" else " ") * (pitch - 1)
            elif x % 2 == 0:
                line += "|" if cell == "#" else " "
            else:
                line += (rows[y - 1][x] + rows[y + 1][x]).strip("#.").center(pitch - 1)
        text_lines.append(line)
    return "\n".join(text_lines) + "\n"


# Formats with one grid row per line. These also accept a title or size header.
GRID_FORMATS = {
    "hash": format_grid,
    "lower case": lambda rows: format_grid(rows, "x.se"),
    "star": lambda rows: format_grid(rows, "*-SF"),
    "letters": lambda rows: format_grid(rows, "XOAB"),
    "blocks": lambda rows: format_grid(rows, "█_PG"),
    "pacman": lambda rows: format_grid(rows, "%_P."),
    "spaced": lambda rows: format_grid(rows, "#.SG", " "),
    "commas": lambda rows: format_grid(rows, "#.SG", ", "),
    "digits": lambda rows: format_grid(rows, "1023"),
    "digits and letters": lambda rows: format_grid(rows, "10SG"),
    "spaced digits": lambda rows: format_grid(rows, "1023", " "),
    "aligned digits": lambda rows: format_grid(rows, "10SE", "   "),
    "tabs": lambda rows: format_grid(rows, "1023", "\t"),
    "semicolons": lambda rows: format_grid(rows, "10SG", ";"),
    "decimal commas": lambda rows: format_grid(rows, ("1,0", "0,0", "2,0", "3,0"), ";"),
    "quoted": lambda rows: format_grid(rows, ('"1"', '"0"', '"S"', '"G"'), ","),
    "savetxt": format_savetxt,
    "savetxt csv": lambda rows: format_savetxt(rows, delimiter=","),
}
TEXT_FORMATS = GRID_FORMATS | {
    "savetxt header": lambda rows: format_savetxt(rows, header="v2", fmt="%d"),
    "pandas": format_pandas_csv,
    "python": format_python_list,
    "python strings": lambda rows: f"MAZE = {rows}",
    "python characters": lambda rows: f"grid = {[list(row) for row in rows]}",
    "python block": lambda rows: f'maze = """\n{format_grid(rows)}"""\n',
    "python start and goal": lambda rows: "\n".join(
        f"{key} = {tuple(value)}" for key, value in to_mapping(rows).items()
    ),
    "printed array": lambda rows: str(np.array(to_numeric_grid(rows))),
    "printed rows": lambda rows: "\n".join(map(str, to_numeric_grid(rows))),
    "c": lambda rows: (
        "int maze[9][9] = " + str(to_numeric_grid(rows)).translate({91: "{", 93: "}"}) + ";"
    ),
    "json list": lambda rows: json.dumps(to_numeric_grid(rows), indent=1),
    "json": lambda rows: json.dumps(to_mapping(rows)),
    "json strings": lambda rows: json.dumps({"grid": rows}, indent=2),
    "yaml": lambda rows: "".join(f"{key}: {value}\n" for key, value in to_mapping(rows).items()),
    "yaml block": lambda rows: "maze: |\n" + "".join(f"  {row}\n" for row in rows),
    "yaml rows": lambda rows: "maze:\n" + "".join(f"  - {row}\n" for row in to_numeric_grid(rows)),
}
FILE_FORMATS = TEXT_FORMATS | {
    "npy": lambda rows: serialize_npy(np.array(to_numeric_grid(rows))),
    "npy floats": lambda rows: serialize_npy(np.asfortranarray(to_numeric_grid(rows), np.float32)),
    "npy characters": lambda rows: serialize_npy(np.array([list(row) for row in rows])),
}
# These need an outer wall. The start and goal of a PNG are the gaps in it.
WALLED_FORMATS = {
    "spaces": lambda rows: format_grid(rows, "# AB"),
    "spaces among 1s": lambda rows: format_grid(rows, "1 23"),
    "spaces, separated": lambda rows: format_grid(rows, "# SG", " "),
    "empty fields": lambda rows: format_grid(rows, ("#", "", "S", "G"), ","),
    "wide blocks": lambda rows: format_grid(rows, ("██", "  ", "S ", "GG")),
    "gaps": lambda rows: format_grid(rows, "1000", ","),
    "png": lambda rows: serialize_png(to_grayscale(rows), "1"),
    "png scaled": lambda rows: serialize_png(to_grayscale(rows, 6), "RGBA"),
    "png with margin": lambda rows: serialize_png(
        np.pad(to_grayscale(rows, 4), 7, constant_values=255), "P"
    ),
}
TEXT_ENCODERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "blank lines": lambda text: f"\n\n{text}\n \n".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
}
