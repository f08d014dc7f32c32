"""One module for each step. `catalog` lists them."""
