"""The pipeline editor: the screen, and a module for each of its tabs."""
