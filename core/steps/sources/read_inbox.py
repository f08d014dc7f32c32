from core.intake.pushed_source import PushedSource


class ReadInbox(PushedSource):
    """Read what is posted to /v1/inbox/PIPELINE on the service's API: JSON, CSV or any other known format.

    Each post is on the disk before it is answered, and a run starts soon after.

    A form is one row, and each file in it is a message of its own.

    A body may have 16 MiB. An inbox that reaches `inbox_size` is a problem, and posts then get 503.
    """
