"""One module or package for each step. `catalog` lists them."""
