"""The benchmark of large groups on a small input: that it runs and finds its results right, not how fast it is."""

from tests.bench import large_groups


def test_each_field_gets_a_ratio(tmp_path):
    figures = large_groups.measure(tmp_path / "state", 0.002)
    assert all(figures[f"{field}_ratio"] > 0 for field in large_groups.FIELDS)
