"""The names under which a target keeps track of old values that it has yet to erase. Operations need them too."""

POINTS = "points"
"""The list of what the target may have written."""
SPARED = "spared"
"""The list of the values that a deletion takes along, and that must be written back."""
SUCCESSORS = "successors"
"""The list of the rows that have taken the place of others."""
ON_THE_SERVER = (POINTS, SPARED, SUCCESSORS)
"""The lists that stay true when the pipeline's state is cleared."""
LEFTOVERS = "leftovers"
"""The problem of a target that could not erase what they replaced."""
