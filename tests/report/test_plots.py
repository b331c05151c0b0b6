from itertools import combinations
from random import Random

import pytest

from aacsel.report import canvas
from aacsel.report.plots import Point, SweepPoint, draw_scatter, draw_sweep
from aacsel.scoring.agreement import agreement


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_names_cover_neither_each_other_nor_a_point(seed):
    random = Random(seed)
    centres = [random.uniform(0.1, 0.35) for _ in range(4)]
    scores = [random.gauss(random.choice(centres), 0.004) for _ in range(24)]
    points = [
        Point(f"system-{'x' * random.randrange(10)}{i}", "model", x, x - random.expovariate(200))
        for i, x in enumerate(scores)
    ]
    axes = draw_scatter(points, ("x", "y"), "", diagonal="equal").axes[0]
    assert sorted(text.get_text() for text in axes.texts) == sorted(p.name for p in points)
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    places = axes.transData.transform([(point.x, point.y) for point in points])
    assert not any(box.contains(*place) for box in boxes for place in places)
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_sweep_is_saved_with_the_same_bytes_each_time(tmp_path):
    points = [SweepPoint(4, rl, {"$a^$": 0.3 + rl / 100}, {"$a^$": (0.2, 0.4)}) for rl in range(3)]
    for name in ("a.svg", "b.svg", "a.pdf"):
        canvas.save(lambda: draw_sweep(points, chosen="4:1"), tmp_path / name)
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


def test_agreement_is_dices_coefficient_and_puts_copies_together():
    found = agreement(
        {
            "a": {"1": "A dog barks.", "2": "rain falls", "3": ""},
            "other": {"1": "a cat purrs", "2": "wind", "3": "bells"},
            "copy": {"1": "a dog barks", "2": "rain pours", "3": ""},
        }
    )
    assert found.names == ["a", "copy", "other"]
    assert found.overlap[0].tolist() == pytest.approx([1, (1 + 1 / 3 + 1) / 3, (1 / 5) / 3])
    assert found.identical[0].tolist() == pytest.approx([1, 2 / 3, 0])
