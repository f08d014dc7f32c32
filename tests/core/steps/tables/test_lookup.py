import pytest

from tests.support.deck import step_of


def looked_up(deck, texts, status="succeeded", **settings):
    source = {"use": "rows", "rows": [{"text": text} for text in texts]}
    return deck.run(source, {"use": "lookup", "column": "text", "into": "to", **settings}, status=status)


def results(deck, texts, **settings):
    return [row["to"] for row in deck.rows(looked_up(deck, texts, **settings))]


def test_misses_are_kept_counted_and_named(deck):
    run = looked_up(deck, ["a", "A", "z", "z", None], dictionary={"a": 1})
    assert [row["to"] for row in deck.rows(run)] == [1, None, None, None, None]
    assert step_of(run, "lookup").notes == {"matched": 1, "missed": 4}
    assert any("z (2), A (1)" in line for line in deck.log(run))


def test_a_file_as_people_save_it(deck):
    deck.write("brands.csv", "Brand;Factor\r\nCafé Alto;1,5\r\n007;2,25\r\n".encode("cp1252"))
    assert results(deck, [" café  ALTO", "007", "7"], dictionary="brands.csv", ignore_case=True) == [
        1.5,
        2.25,
        None,
    ]


def test_capitals_match_a_sharp_s_and_the_same_spelling_comes_first(deck):
    dictionary = {"Straße": 1, "Maße": 2, "Masse": 3, "Café": 4}
    texts = ["STRASSE", "MASSE", "maße", "CAFE\u0301", "cafe"]
    assert results(deck, texts, dictionary=dictionary, ignore_case=True) == [1, 3, 2, 4, None]


def test_a_dataset(deck):
    source = {"use": "rows", "rows": [{"note": "x", "code": 7, "name": "seven"}]}
    deck.run(source, {"use": "write_dataset", "dataset": "codes", "key": "code"}, name="codes")
    assert results(deck, [7, 8], dataset="codes", key="code", value="name") == ["seven", None]


def test_the_first_pattern_wins(deck):
    dictionary = {"^green": "tea", "tea|coffee": "drink"}
    assert results(deck, ["green tea", "black tea", "cup"], dictionary=dictionary, match="regex") == [
        "tea",
        "drink",
        None,
    ]
    assert "not a pattern" in looked_up(deck, ["a"], "failed", dictionary={"(": 1}, match="regex").error


def test_a_fuzzy_match_shows_its_score(deck):
    near, far = deck.rows(
        looked_up(deck, ["beans Expresso", "tea"], dictionary={"Espresso beans": 1}, match="fuzzy")
    )
    assert (near["to"], 85 < near["to_score"] < 100, far["to"], far["to_score"]) == (1, True, None, None)


def test_a_key_with_two_values_fails(deck):
    assert (
        "both 1 and 2"
        in looked_up(deck, ["a"], "failed", dictionary={"a": 1, "A": 2}, ignore_case=True).error
    )


def test_a_json_object_in_a_file_is_values_by_key(deck):
    deck.write("brands.json", '{"a": "Alto", "b": "Basso"}')
    assert results(deck, ["b", "Alto"], dictionary="brands.json") == ["Basso", None]


def test_a_dataset_that_this_run_writes_is_read_afterwards(deck):
    entries = [
        {"use": "rows", "rows": [{"k": "a", "v": 1}]},
        {"use": "write_dataset", "dataset": "d", "key": "k"},
    ]
    lookup = {"use": "lookup", "column": "k", "into": "to", "dataset": "d"}
    assert deck.output(*entries, {"use": "rows", "rows": [{"k": "a"}]}, lookup) == [{"k": "a", "to": 1}]


def test_a_dictionary_may_name_its_file_in_a_mapping(deck):
    deck.write("b.csv", "k,v,w\na,1,2\n")
    assert results(deck, ["a"], dictionary={"file": "b.csv", "value": "w"}) == [2]
    assert results(deck, ["file"], dictionary={"file": "Datei", "row": "Zeile"}) == ["Datei"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_json_dictionary_is_decoded_as_any_file_is(deck, encoding):
    deck.write("towns.json", '{"Köln": "Cologne"}'.encode(encoding))
    lookup = {"use": "lookup", "column": "town", "into": "town", "dictionary": "towns.json"}
    assert deck.output({"use": "rows", "rows": [{"town": "Köln"}]}, lookup) == [{"town": "Cologne"}]


def test_a_number_matches_its_key_however_many_zeros_end_it(deck):
    deck.write("depths.csv", "depth,layer\n1.50,clay\n2.0,sand\n20,rock\n")
    found = deck.rows(looked_up(deck, [1.5, 2.0, 20.0, 15.0], dictionary="depths.csv"))
    assert [row["to"] for row in found] == ["clay", "sand", "rock", None]
