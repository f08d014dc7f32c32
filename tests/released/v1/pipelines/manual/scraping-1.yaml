name: scraping-1
steps:
  - use: crawl
    url: https://shop.example.org/catalogue
    follow: a.next
  - use: extract
    each: .product
    fields: {title: h3, price: .price, link: "a::attr(href)"}
  - use: request
    url: "{{ link }}"
    rate: 2
  - use: extract
    fields: {barcode: "#ean"}
  - use: compute
    columns: {price: parse_number(price)}
  - use: write_files
    path: prices.xlsx
    mode: replace
