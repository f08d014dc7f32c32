name: blocks-and-datasets-2
steps:
  - use: read_dataset
    dataset: raw
  - use: write_project
    project: keywords
    filter: metadata->ei_check = 1
    label: "{{ word }}"         # or fixed text, or "{{ folder }}"
    category: split             # or training, validation, testing, or "{{ key }}"
    group: "{{ speaker }}"
    split: {training: 80, validation: 10, testing: 10}
