"""The names under which a target keeps track of old values that it has yet to erase. Dismissing needs them too."""

SUCCESSORS = "successors"
"""The list of the rows that have taken the place of others."""
LEFTOVERS = "leftovers"
"""The problem of a target that could not erase what they replaced."""
