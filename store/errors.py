"""What goes wrong with the store, in words for a user."""


class StoreError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
