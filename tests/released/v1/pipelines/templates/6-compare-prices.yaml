name: compare-prices
description: Joins two price lists by barcode, into a workbook. It runs as it is.
every: never
steps:
  - use: rows
    id: ours
    rows:
      - {barcode: "0040112", title: Green tea, ours: 3.2}
      - {barcode: "0040129", title: Oat biscuits, ours: 1.85}
      - {barcode: "0040136", title: Honey, ours: 5.4}
  - use: rows
    id: theirs
    rows:
      - {barcode: "0040112", theirs: 2.95}
      - {barcode: "0040136", theirs: 5.9}
  - use: join
    left: ours
    right: theirs
    key: barcode
  - use: compute
    columns: {difference: "round(ours - theirs, 2)"}
  - use: write_files
    path: prices.xlsx
    mode: replace
