"""Tables, and what is written once for all of them: keys, counts, matching and spelling values as text."""
