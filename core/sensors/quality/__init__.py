"""QARTOD's tests and flags."""
