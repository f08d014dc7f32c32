name: compare-prices
description: Prices from three shops, into a history and a workbook for the buyers
tags: [shops]
cron: "30 7 * * 1-5"
health: {errored_after: 1}
steps:
  # Shop A: list pages, then a detail page for each product.
  - use: crawl
    url: http://127.0.0.1:8731/a/list?page=1
    follow: a.next
    rate: 10
  - use: extract
    id: cards
    each: .product
    fields: {title: a, link: "a::attr(href)", picture: "img::attr(src)", price: .price}
  - use: request
    url: "{{ link }}"
  - use: extract
    id: details
    fields: {barcode: "#ean", brand: "#brand", grams: "#weight"}
  - use: compute
    id: shop_a
    columns:
      price: parse_number(price, mark := ',')
      grams: parse_number(grams)::BIGINT

  # On a branch of its own, so that a broken picture costs no price.
  - use: image
    input: details
    column: picture
    resize: 300x300
    format: jpeg

  - use: read_http
    id: shop_b
    url: http://127.0.0.1:8731/b/products
    records: products
    types: {barcode: text}

  - use: read_http
    id: shop_c
    url: http://127.0.0.1:8731/c/feed.xml
    types: {barcode: text}

  - use: union
    inputs: [shop_a, shop_b, shop_c]
    source_column: shop
  - use: lookup
    column: brand
    dictionary: brands.csv
    ignore_case: true
    into: maker
  - use: compute
    columns: {day: current_date, per_kg: "round(price / grams * 1000, 2)"}
  - use: dedupe
    key: [shop, barcode, day]
  - use: select
    id: offers
    keep: [day, shop, barcode, title, maker, price, per_kg]
  - use: write_sql
    url: sqlite:///prices.db
    table: price_history

  - use: pivot
    input: offers
    by: [barcode, title]
    names: shop
    values: price
  - use: write_files
    path: prices.xlsx
    sheet: Prices
    mode: replace

  - use: join
    id: lone
    left: shop_a
    right: shop_b
    key: barcode
    only_unmatched: true
  - use: select
    id: lone_offers
    keep: [barcode, title, price]
  - use: write_files
    id: second_sheet
    path: prices.xlsx
    sheet: Not in shop B
    mode: replace
    allow_empty: true
    expect: {rows: off}
