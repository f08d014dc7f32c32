name: blocks-and-datasets-1
steps:
  - use: block
    block: resample
    filter: dataset = 'raw' AND metadata->ei_check = 1    # leave it out to read the step before
    parameters: {rate: 16000}
    parallel: 8
