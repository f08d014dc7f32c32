name: files-to-dataset
description: Each new recording becomes an item of a dataset. Add your blocks between the two steps.
every: 1h
steps:
  - use: list_files
    path: incoming/**/*.wav
  - use: write_dataset
    dataset: recordings
