"""A shop on this machine, with listings of 50 products and pages of 26 KB. It prints its port, and serves until ended.

Usage: python -m benchmarks.shop PRODUCTS MILLISECONDS
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PER_LISTING = 50
SURROUNDINGS = "".join(
    f'<div class="tile-{number % 7}"><b>Also bought {number}</b> '
    f'<a href="#tile-{number}">see</a><p>What tile {number} is.</p></div>'
    for number in range(250)
)


def content_of(path, products):
    kind, _, number = path.strip("/").partition("/")
    if kind == "product":
        number = int(number)
        title = f'<h1 class="title">Product {number}</h1>'
        return f'{title}<p class="price">{number % 80}.49</p><p id="ean">{number:013}</p>'
    first = int(number)
    links = [
        f'<a class="item" href="/product/{each}">Open</a>' for each in range(first, products)[:PER_LISTING]
    ]
    if first + PER_LISTING < products:
        links.append(f'<a class="next" href="/listing/{first + PER_LISTING}">Next</a>')
    return "".join(links)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, 2**20

    def do_GET(self):
        page = "User-agent: *\nDisallow: /basket\n"
        if self.path != "/robots.txt":
            time.sleep(int(sys.argv[2]) / 1000)
            page = (
                f"<!doctype html><title>Shop</title>{SURROUNDINGS}{content_of(self.path, int(sys.argv[1]))}"
            )
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", len(page))
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
