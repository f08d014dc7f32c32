"""Follows a shop's listing and reads each product's page. Usage: scrapy runspider THIS -a url=URL -O FILE"""

import scrapy


class Products(scrapy.Spider):
    name = "products"
    # The cookie middleware would fetch a list of public suffixes from the internet.
    custom_settings = dict.fromkeys(
        ["COOKIES_ENABLED", "TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED"], False
    )
    custom_settings |= {"ROBOTSTXT_OBEY": True, "LOG_LEVEL": "WARNING"}

    async def start(self):
        yield scrapy.Request(self.url, self.listing)

    def listing(self, page):
        yield from page.follow_all(css="a.item", callback=self.product)
        yield from page.follow_all(css="a.next", callback=self.listing)

    def product(self, page):
        fields = {"title": "h1.title", "price": ".price", "barcode": "#ean"}
        yield {name: page.css(f"{selector}::text").get() for name, selector in fields.items()}
