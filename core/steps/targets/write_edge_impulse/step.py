from core.engine.context import StepRun
from core.engine.step import Writer
from core.steps.targets.write_edge_impulse.settings import WriteEdgeImpulseSettings
from core.steps.targets.write_edge_impulse.uploader import Uploader


class WriteEdgeImpulse(WriteEdgeImpulseSettings):
    """Upload each file of each item to a hosted Edge Impulse project, once, with its label and metadata.

    Labels and sides are chosen as in `write_project`. A sample that is there is never changed or removed.

    So a label that changes later is a problem. A file that is refused is a reject.
    """

    def open(self, run: StepRun) -> Writer:
        return Uploader(self, run)
