from core.engine.context import StepRun
from core.engine.step import Writer
from core.steps.targets.write_http.sender import Sender
from core.steps.targets.write_http.settings import WriteHttpSettings


class WriteHttp(WriteHttpSettings):
    """Send rows to a web API, one at a time or in batches.

    A row whose key was sent before is sent again only if its values have changed. With `destination`, each
    series is first created in the platform, once, and its id is then known as {{ destination }}.
    """

    def open(self, run: StepRun) -> Writer:
        return Sender(self, run)
