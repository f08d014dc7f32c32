"""The target that uploads samples to Edge Impulse."""
