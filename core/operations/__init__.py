"""What the console, the commands and the API call."""
