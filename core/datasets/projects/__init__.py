"""Projects: labelled samples in training, validation and testing, and their snapshots."""
