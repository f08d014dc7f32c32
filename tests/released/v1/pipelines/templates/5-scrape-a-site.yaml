name: scrape-a-site
description: Follows a listing's pages, and puts its entries in a workbook.
steps:
  - use: crawl
    url: https://shop.example.org/products
    follow: a.next
  - use: extract
    each: .product
    fields: {title: h3, price: .price, link: "a::attr(href)"}
  - use: write_files
    path: products.xlsx
    mode: replace
