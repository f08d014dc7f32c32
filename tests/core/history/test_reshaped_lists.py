"""An API that changes the shape or the spelling of a field between its answers."""

import pytest

from tests.support.history import ago, column, table


@pytest.mark.parametrize(
    "first, later, total",
    [
        ([{"v": 8}, {"v": 16}], {"v": 9}, 112),
        ({"v": 9}, [{"v": 8}, {"v": 16}], 127),
        ([{"v": 8}], [{"V": 9}, {"v": 1}], 113),
    ],
)
def test_a_list_that_is_corrected_to_another_shape_or_spelling_counts_as_it_is_now(
    deck, serve, first, later, total
):
    readings = [{"time": ago(hours), "x": x} for hours, x in [(3, [{"v": 3}]), (2, first)]]
    source = {"use": "read_http", "url": serve(lambda _: readings).url, "time": "time"}
    daily = {"use": "aggregate", "every": "1d", "columns": {"v": "sum(v)"}}
    deck.apply(source, {"use": "explode", "column": "x"}, daily, table())
    deck.run()
    readings[:] = [readings[1] | {"x": later}, {"time": ago(1), "x": [{"v": 100}]}]
    deck.run()
    assert column(deck, "SELECT v FROM t") == [total]


def test_fields_that_differ_in_letter_case_are_one_unless_a_record_has_both(deck, serve):
    source = {"use": "read_http", "url": serve(lambda _: [{"v": 1, "p": 1, "P": 2}, {"V": 2, "p": 3}]).url}
    assert deck.output(source) == [{"v": 1, "p": 1, "P_2": 2}, {"v": 2, "p": 3, "P_2": None}]
