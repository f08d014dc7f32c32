"""Sending to a web API that cannot upsert: its destinations, and what it was sent."""
