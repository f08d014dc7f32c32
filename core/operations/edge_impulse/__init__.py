"""Pipelines as API callers see and change them."""
