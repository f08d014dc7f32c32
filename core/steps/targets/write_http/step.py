from core.engine.context import StepRun
from core.engine.step import Writer
from core.steps.targets.write_http.sender import Sender
from core.steps.targets.write_http.settings import WriteHttpSettings


class WriteHttp(WriteHttpSettings):
    """Send rows to a web API, one at a time or in batches.

    A row whose key was sent before is sent again only if its values have changed. With `destination`, each
    series is first created in the platform, once, and its id is then known as {{ destination }}.

    - With no body setting, each row is sent as a JSON object. {{ time }} is the rows' time. A row with a
      missing value or a line break in a `text` body is a reject.
    - Rows with no key need `mode: append`. If a run fails part-way, those that were confirmed are not sent
      again.
    - An answer with a good status is a refusal if it reports an error in a usual way, such as
      `"success": false` or `"errors": true`. If it has a result for each row, the rows that it took count as
      sent. If it only counts failures, the whole batch becomes rejects. `accept: true` takes any good status.
    - The key of each sent row and a digest of its values stay in the workspace's `sent` folder. Two steps
      that send different bodies to one address each have their own record.
    - Where the series does not tell destinations apart, as after an `unpivot`, the run asks for
      `destination.per`. If `destination.id` finds nothing, the run fails and the answer is kept, so mending
      `id` creates nothing twice.

    **Edits**

    - An edited body applies to old readings only in a replay.
    - Another `destination.create` keeps the destinations, and new series get the new request.
    - Another `url` or `params` is another address, which has been sent nothing. With `destination`, replacing
      a key or a password in them is no such edit.
    - Another server in `destination.create`, or both another `create` and another path in `url`, is another
      platform: every destination is created there.
    """

    def open(self, run: StepRun) -> Writer:
        return Sender(self, run)
