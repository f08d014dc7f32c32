"""A preset is a data file that fills in a generic step for one vendor."""
