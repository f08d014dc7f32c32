"""Serves a recorded shop page and geocoders' answers on loopback, and checks what the web steps make of them.

Argument: the folder with the recordings and their ANSWERS.json.
"""

import sys
from typing import Any

from sample_runs import Case, Loaded, Row, Step, check

BOOK_FIELDS = {
    "title": "h3 a::attr(title)",
    "href": "h3 a::attr(href)",
    "price": ".price_color",
    "availability": ".availability",
}


def scraping(url: str) -> list[Step]:
    return [
        {"use": "crawl", "url": url},
        {"use": "extract", "each": "article.product_pod", "fields": BOOK_FIELDS, "key": "href"},
        {"use": "compute", "columns": {"price": "parse_number(price)"}},
    ]


def books(loaded: Loaded, answer: Row) -> dict[str, tuple[Any, Any]]:
    first = answer["first_row"]
    [found] = [row for row in loaded.rows if row["title"] == first["title"]]
    site = found["url"].rpartition("/")[0]
    return {
        "the count": (len(loaded.rows), answer["rows"]),
        "the sum": (round(sum(row["price"] for row in loaded.rows), 2), answer["numeric"]["sum"]),
        "the first link": (found["href"], f"{site}/{first['href']}"),
        "the first price": (found["price"], float(first["price"])),
        "the first availability": (found["availability"], first["availability"]),
    }


def place(loaded: Loaded, answer: Row) -> dict[str, tuple[Any, Any]]:
    """With no match the row is kept, and its new columns are empty."""
    [found] = loaded.rows
    latitude, longitude = answer.get("lat"), answer.get("lng", answer.get("lon"))
    return {
        "the latitude": (found["latitude"], latitude and float(latitude)),
        "the longitude": (found["longitude"], longitude and float(longitude)),
        "the address": (
            found["matched_address"],
            answer.get("formatted_address", answer.get("display_name")),
        ),
    }


def refusal(loaded: Loaded, answer: Row) -> dict[str, tuple[Any, Any]]:
    return {"whether the error gives the status": (answer["status"] in str(loaded.error), True)}


def geocoding(provider: str, fails: bool = False) -> Case:
    def steps(url: str) -> list[Step]:
        return [
            {"use": "rows", "rows": [{"address": "any address"}]},
            {"use": "geocode", "provider": provider, "base_url": url, "key": "made-up-key"},
        ]

    return Case(steps, refusal if fails else place, "append", fails)


CASES = {
    "books_listing.html": Case(scraping, books),
    "google_geocode_ok.json": geocoding("google"),
    "google_geocode_zero_results.json": geocoding("google"),
    "google_geocode_request_denied.json": geocoding("google", fails=True),
    "nominatim_search.json": geocoding("nominatim"),
}

if __name__ == "__main__":
    sys.exit(check(CASES))
