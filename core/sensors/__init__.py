"""The series that pipelines read: their positions, coverage, gaps and silence."""
