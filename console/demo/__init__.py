"""Example pipelines, and the loopback services that they use."""
