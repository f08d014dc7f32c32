"""Three made-up shops on this machine: HTML pages, a JSON API and an XML feed. Run it, and leave it running."""

import json
import struct
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PORT = 8731
PER_PAGE = 3
PRODUCTS = [  # barcode, title, brand, grams, price
    ("0040011000017", "Espresso beans", "Alto", 1000, 17.90),
    ("0040011000024", "Filter coffee", "ALTO ", 500, 6.49),
    ("0040011000031", "=Special blend", "Bruma", 250, 4.99),
    ("0040011000048", "Lever machine", "Bruma", 9400, 1299.00),
    ("0040011000055", "Green tea", "Cedro", 100, 3.25),
    ("0040011000062", "Hand grinder", "Duna", 480, 54.00),
]
BROKEN_IMAGE = "0040011000055"


def answer(path: str, query: dict[str, str]) -> tuple[int, str, bytes]:
    """The status, the content type and the content."""
    barcode = path.rpartition("/")[2].partition(".")[0]
    if path == "/a/list":
        return 200, "text/html; charset=utf-8", _listing(int(query.get("page", 1))).encode()
    if path.startswith("/a/item/"):
        return 200, "text/html; charset=utf-8", _details(barcode).encode()
    if path.startswith("/a/images/"):
        return 200, "image/bmp", b"<h1>Moved</h1>" if barcode == BROKEN_IMAGE else _picture(int(barcode))
    if path == "/b/products":
        return 200, "application/json", _api().encode()
    if path == "/c/feed.xml":
        return 200, "application/xml", _feed().encode()
    return 404, "text/plain", b"No such page"


def _listing(page: int) -> str:
    cards = [
        f'<div class="product"><a href="item/{barcode}">{escape(title)}</a><img src="images/{barcode}.bmp">'
        f'<span class="price">{_german(price) if price != 54 else "Call for price"}</span></div>'
        for barcode, title, _, _, price in PRODUCTS[(page - 1) * PER_PAGE : page * PER_PAGE]
    ]
    # The last page links back to the first.
    return (
        f'<html><body>{"".join(cards)}<a class="next" href="list?page={page % 2 + 1}">Next</a></body></html>'
    )


def _german(price: float) -> str:
    return f"{price:,.2f} €".translate(str.maketrans(",.", ".,"))


def _details(wanted: str) -> str:
    barcode, _, brand, grams, _ = next(product for product in PRODUCTS if product[0] == wanted)
    return f'<html><p id="ean">{barcode}</p><p id="brand">{brand}</p><p id="weight">{grams} g</p></html>'


def _api() -> str:
    """It lists its first product twice."""
    listed = [*PRODUCTS[:4], PRODUCTS[0]]
    names = ("barcode", "title", "brand", "grams", "price")
    return json.dumps(
        {"products": [dict(zip(names, (*row[:4], round(row[4] * 0.97, 2)), strict=True)) for row in listed]}
    )


def _feed() -> str:
    offers = "".join(
        f'<offer barcode="{barcode}"><title>{escape(title)}</title><brand>{brand}</brand>'
        f"<grams>{grams}</grams><price>{price + 0.5:.2f}</price></offer>"
        for barcode, title, brand, grams, price in PRODUCTS[2:]
    )
    return f'<?xml version="1.0"?><feed xmlns="urn:example:offers">{offers}</feed>'


def _picture(seed: int, width: int = 600, height: int = 400) -> bytes:
    pixels = bytes([seed % 251, seed % 241, seed % 239]) * width * height
    return struct.pack("<2sI4xIIHHHH", b"BM", 26 + len(pixels), 26, 12, width, height, 1, 24) + pixels


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        status, kind, content = answer(path, dict(parse_qsl(query)))
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    print(f"The shops are at http://127.0.0.1:{PORT}. Ctrl+C closes them.")
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
