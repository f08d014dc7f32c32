from itertools import pairwise

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.errors import RequestError
from core.operations.admin.secrets import set_secret
from core.steps.web.geocode import nominatim_rate
from tests.support.web import in_turn

ADDRESSES = {
    "use": "rows",
    "rows": [{"address": a, "n": 1} for a in ("1 High St & Co", "Nowhere", "1  high st & co", None)],
}
FOUND = {
    "status": "OK",
    "results": [
        {
            "formatted_address": "1 High Street",
            "geometry": {"location": {"lat": 1.5, "lng": 2.5}, "location_type": "ROOFTOP"},
        }
    ],
}
NOTHING = {"status": "ZERO_RESULTS", "results": []}


@pytest.fixture(autouse=True)
def key(workspace):
    set_secret(workspace, "maps", "key-123456")


def geocode(site, provider):
    return {"use": "geocode", "provider": provider, "base_url": site.url, "key": "{{ secret.maps }}"}


def test_google_is_asked_once_for_each_address_across_runs(deck, serve, clock):
    site = serve(lambda call: FOUND if "High" in call.query["address"] else NOTHING)
    found = deck.output(ADDRESSES, geocode(site, "google"))
    assert [(row["latitude"], row["longitude"], row["match"]) for row in found] == [
        (1.5, 2.5, "rooftop"),
        (None, None, None),
    ] * 2
    assert (site.calls[0].path, site.calls[0].query) == (
        "/maps/api/geocode/json",
        {"address": "1 High St & Co", "key": "key-123456"},
    )
    again = deck.run()
    assert (deck.rows(again), len(site.calls)) == (found, 2)
    assert "distinct addresses: 2 from the cache, 1 not found" in deck.log(again)
    clock.advance("31d")
    deck.run()
    assert len(site.calls) == 4


def test_a_refused_key_fails_the_run_and_names_the_secret(deck, serve):
    site = serve(
        lambda call: {"status": "REQUEST_DENIED", "results": [], "error_message": "Bad key key-123456"}
    )
    run = deck.run(ADDRESSES, geocode(site, "google"), status="failed")
    assert (run.cause, "key-123456" in run.error) == ("secret:maps", False)


def test_googles_passing_faults_are_asked_again(deck, serve):
    site = serve(in_turn({"status": "UNKNOWN_ERROR"}, FOUND))
    assert deck.output(ADDRESSES, geocode(site, "google"))[0]["latitude"] == 1.5


def test_nominatim_is_asked_once_a_second_by_name(deck, serve, clock):
    times = []

    def answer(call):
        times.append(clock.now())
        return [{"lat": "53.5", "lon": "9.9", "display_name": "Hall"}] if "High" in call.query["q"] else []

    site = serve(answer)
    found = deck.output(ADDRESSES, geocode(site, "nominatim"))
    assert [row["latitude"] for row in found] == [53.5, None, 53.5, None]
    assert (times[1] - times[0]).total_seconds() == pytest.approx(1, abs=0.01)
    assert site.calls[0].headers["user-agent"].startswith("pipedeck")


def test_scheduled_runs_ask_the_public_nominatim_four_times_a_minute():
    assert nominatim_rate("https://nominatim.openstreetmap.org", Trigger.SCHEDULE) * 60 == 4
    assert nominatim_rate("https://maps.example.org", Trigger.SCHEDULE) == 1


def test_the_middle_of_a_town_or_a_country_is_not_given_for_a_missing_address(deck, serve):
    country = FOUND["results"][0] | {"partial_match": True, "types": ["country", "political"]}
    site = serve(lambda call: FOUND | {"results": [country]})
    found = deck.output(ADDRESSES, geocode(site, "google") | {"address": "{{ address }}, Leeds"})
    assert ([row["latitude"] for row in found], len(site.calls)) == ([None] * 4, 2)


def test_a_blocked_nominatim_client_fails(deck, serve):
    site = serve(lambda call: Reply(b"<html>Access blocked</html>", 403))
    step = {"use": "geocode", "provider": "nominatim", "base_url": site.url}
    assert "Access blocked" in deck.run(ADDRESSES, step, status="failed").error


def places(site):
    return {
        "use": "places",
        "base_url": site.url,
        "key": "{{ secret.maps }}",
        "near": "address",
        "query": "tea",
    }


def test_places_gives_a_row_for_each_place_and_keeps_rows_with_none(deck, serve):
    two = [
        {"fsq_place_id": "a", "name": "A", "latitude": 1, "categories": [{"name": "Tea"}]},
        {"fsq_place_id": "b"},
    ]
    site = serve(lambda call: {"results": two if "High" in call.query["near"] else []})
    found = deck.output(ADDRESSES, places(site))
    assert [row["place_id"] for row in found] == ["a", "b", None, "a", "b", None]
    assert (found[0]["place_category"], found[1]["place_rank"]) == ("Tea", 2)
    asked = len(site.calls)
    deck.run()
    assert len(site.calls) == 2 * asked  # Its terms allow no cache.
    headers = site.calls[0].headers
    assert (headers["authorization"], headers["x-places-api-version"]) == ("Bearer key-123456", "2025-06-17")


def test_a_place_that_cannot_be_located_is_a_reject_but_a_refused_key_fails(deck, serve):
    site = serve(lambda call: Reply({"results": []}, 200 if "High" in call.query["near"] else 400))
    assert deck.run(ADDRESSES, places(site)).rejected == 1
    assert (
        deck.run(ADDRESSES, places(serve(lambda call: Reply({}, 401))), status="failed").cause
        == "secret:maps"
    )


def test_nominatim_needs_a_server(deck):
    with pytest.raises(RequestError, match="base_url"):
        deck.apply(ADDRESSES, {"use": "geocode", "provider": "nominatim"})


def test_retries_keep_to_the_rate(deck, serve, clock):
    times = []
    site = serve(lambda call: times.append(clock.now()) or Reply([], 503 if len(times) < 3 else 200))
    deck.run(ADDRESSES, geocode(site, "nominatim") | {"rate": "4/m"})
    assert [round((later - earlier).total_seconds()) for earlier, later in pairwise(times)] == [15, 15, 15]
