"""The commands by the job that they do, as `--help` lists them."""

JOBS = {
    "Start": "demo peek new presets apply run",
    "See what is wrong": "status list show problem incident runs logs rows trace rejects activity",
    "Change pipelines": "edit export duplicate rename versions revert delete pause resume stop dictionary",
    "Mend past data": "gaps backfill resync replay reread history state destination",
    "Watch sensors": "readings plot alarms flag report register sensors",
    "Build datasets": "dataset project block plan",
    "Reach other systems": "connection secret notify recipient key code",
    "Keep it running": "service serve worker config backup restore store",
}
