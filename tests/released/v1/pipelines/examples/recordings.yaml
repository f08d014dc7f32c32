name: recordings
description: Checks what the devices recorded, and keeps a labelled, split project current
tags: [audio]
every: 2h
steps:
  - use: list_files
    path: incoming/*/*.wav
    sidecar: .json

  - use: block
    id: check
    block: check
    parameters: {labels: "yes,no,stop"}
    parallel: 4

  - use: write_dataset
    dataset: recordings

  - use: block
    id: resample
    block: resample
    filter: metadata->ei_check = 1
    parameters: {rate: 8000}
    parallel: 4

  - use: write_project
    project: keywords
    label: "{{ label }}"
    group: "{{ speaker }}"
    split: {training: 80, validation: 10, testing: 10}
