"""Draws steps and their wires one under another, like a graph of commits."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from console.tui.theme import MUTED

NODE, SOURCE = "●", "◆"
# A corner, by whether its wire goes on downwards and whether the cross wire leaves it left and right.
_JOINS = {
    (True, False, True): "├",
    (True, True, False): "┤",
    (True, True, True): "┼",
    (False, False, True): "╰",
    (False, True, False): "╯",
    (False, True, True): "┴",
}


def draw(inputs: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, str]]:
    """For each step, in the order given, its own line and the line beneath it."""
    last_reader = {source: step for step, sources in inputs.items() for source in sources}
    lanes: list[str | None] = []
    drawing = {}
    for step, sources in inputs.items():
        feeding = [lane for lane, carried in enumerate(lanes) if carried in sources]
        ending = [lane for lane in feeding if last_reader[str(lanes[lane])] == step]
        own = ending[0] if ending else _free_lane(lanes)
        for lane in ending:
            lanes[lane] = None
        row = _node_line(lanes, own, feeding)
        lanes[own] = step if step in last_reader else None
        drawing[step] = (row, " ".join("│" if carried else " " for carried in lanes).rstrip())
    return drawing


def _free_lane(lanes: list[str | None]) -> int:
    if None not in lanes:
        lanes.append(None)
    return lanes.index(None)


def _node_line(lanes: Sequence[str | None], own: int, feeding: Sequence[int]) -> str:
    left, right = min([own, *feeding]), max([own, *feeding])
    cells = []
    for lane, carried in enumerate(lanes):
        if lane == own:
            cell = NODE
        elif lane in feeding:
            cell = _JOINS[bool(carried), lane > left, lane < right]
        elif carried:
            cell = "│"
        else:
            cell = "─" if left < lane < right else " "
        cells.append(cell + ("─" if left <= lane < right else " "))
    return "".join(cells).rstrip()


def painted(lines: Sequence[str], sign: str = NODE, tone: str = "") -> Text:
    """A step's lines of the drawing, with a sign in the place of its node."""
    before, _, after = "\n".join(lines).partition(NODE)
    return Text.assemble((before, MUTED), (sign, tone), (after, MUTED))
