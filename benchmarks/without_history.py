"""The `pipedeck` command with the history cut out, to price it. It is only right for rows that are all new."""


def cut_out_history() -> None:
    from core.engine.running.feeds import Change, Feed
    from core.engine.running.target_sink import TargetSink

    Feed.keep = lambda self, table, provenance, ended: [] if table is None else [Change(0, table)]
    TargetSink._note_written = lambda self, table: None


if __name__ == "__main__":
    import gc

    gc.set_threshold(1_000_000)  # As the command does before its imports.

    from console.cli.main import main
    from core.service.supervision import pool
    from core.service.worker.process import work

    # In the worker, since a process that has imported the engine cannot fork one.
    pool.work = lambda *arguments: (cut_out_history(), work(*arguments))
    main()
