"""Where the boxes and arrows of a pipeline's diagram go: left to right, with a lane for each branch."""

from dataclasses import dataclass, field

from bucketline.pipeline.config.model import Node

BOX_WIDTH, BOX_HEIGHT = 180, 74
GAP = 46
COLUMN, LANE = BOX_WIDTH + GAP, BOX_HEIGHT + 26
MARGIN = 16
COLUMNS = 5

Point = tuple[int, int]
Trail = list[Point]
"""An arrow so far, still looking for the box that it leads to."""


@dataclass(frozen=True)
class Box:
    node: Node
    x: int
    y: int


@dataclass
class Diagram:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[str] = field(default_factory=list)
    labels: list[tuple[str, Point]] = field(default_factory=list)
    width: int = 0
    height: int = 0


def draw(nodes: list[Node]) -> Diagram:
    diagram = Diagram()
    trails: list[Trail] = []
    column = lane = next_lane = 0
    for node in nodes:
        columns, lanes = _size([node])
        if column and column + columns > COLUMNS:
            right, between = _corner(column, 0)[0] - GAP + MARGIN - 2, _corner(0, next_lane)[1] - 13
            trails = [[*trail, (right, trail[-1][1]), (right, between), (2, between)] for trail in trails]
            column, lane = 0, next_lane
        trails = _place(diagram, [node], column, lane, trails)
        column, next_lane = column + columns, max(next_lane, lane + lanes)
    diagram.width = max(box.x for box in diagram.boxes) + BOX_WIDTH + MARGIN
    diagram.height = max(y for box in diagram.boxes for y in [box.y + BOX_HEIGHT, *(t[-1][1] for t in trails)]) + MARGIN
    return diagram


def _size(nodes: list[Node]) -> tuple[int, int]:
    """Columns and lanes."""
    columns, lanes = 0, 1
    for node in nodes:
        columns += 1
        if node.condition:
            then, otherwise = _size(node.condition.then), _size(node.condition.otherwise)
            columns, lanes = columns + max(then[0], otherwise[0]), max(lanes, then[1] + otherwise[1])
    return columns, lanes


def _corner(column: int, lane: int) -> Point:
    return MARGIN + column * COLUMN, MARGIN + lane * LANE


def _place(diagram: Diagram, nodes: list[Node], column: int, lane: int, trails: list[Trail]) -> list[Trail]:
    for node in nodes:
        x, y = _corner(column, lane)
        diagram.boxes.append(Box(node, x, y))
        middle, turn = y + BOX_HEIGHT // 2, x - MARGIN + 2
        for trail in trails:
            points = [*trail, (turn, trail[-1][1]), (turn, middle), (x - 2, middle)]
            diagram.arrows.append(" ".join(f"{across},{down}" for across, down in points))
        trails = _branch(diagram, node, column, lane, (x + BOX_WIDTH, middle))
        column += _size([node])[0]
    return trails


def _branch(diagram: Diagram, node: Node, column: int, lane: int, exit: Point) -> list[Trail]:
    if node.condition is None:
        return [[exit]]
    trails = []
    for label, nodes in (("then", node.condition.then), ("else", node.condition.otherwise)):
        fork = (exit[0] + 7, _corner(0, lane)[1] + BOX_HEIGHT // 2)
        ends = _place(diagram, nodes, column + 1, lane, [[exit, (fork[0], exit[1]), fork]])
        diagram.labels += [(label, (fork[0] + 4, fork[1] - 7))] if nodes else []
        trails += ends
        lane += _size(nodes)[1]
    return trails
