from contextlib import closing

from core.service.activity import Activity, current_step


def test_a_source_that_reads_ahead_is_not_blamed_for_a_busy_step(tmp_path):
    with closing(Activity(tmp_path)) as activity:
        activity.enter("collect", None)
        activity.enter("read_files", None)
        assert current_step(tmp_path) == "collect"
        activity.leave("collect")
        assert current_step(tmp_path) == "read_files"
