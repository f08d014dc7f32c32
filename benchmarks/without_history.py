"""The `pipedeck` command with the history cut out, to price it. It is only right for rows that are all new."""

from core.engine.running.feeds import Change, Feed
from core.engine.running.target_sink import TargetSink


def cut_out_history() -> None:
    Feed.keep = lambda self, table, provenance, ended: [] if table is None else [Change(0, table)]
    TargetSink._note_written = lambda self, table: None


if __name__ == "__main__":
    from console.cli.main import main

    cut_out_history()
    main()
