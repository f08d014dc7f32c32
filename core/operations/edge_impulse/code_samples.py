"""Programs that start a pipeline through the API and wait for its outcome: "run from code"."""

from dataclasses import dataclass
from string import Template
from urllib.parse import quote

from core.notify.messages import ORGANIZATION_ID
from core.operations.lookup import find_pipeline
from core.service.nodes.presence import presence
from core.workspace import Workspace

SUGGESTED_PORT = 4800

_CURL = """\
curl --silent --show-error --fail-with-body --request POST \\
  --header "x-api-key: $$PIPEDECK_API_KEY" \\
  '$pipeline/run'
"""

_PYTHON = """\
import json
import os
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PIPELINE = "$pipeline"


def call(method, path):
    request = Request(PIPELINE + path, method=method, headers={"x-api-key": os.environ["PIPEDECK_API_KEY"]})
    try:
        reply = json.load(urlopen(request, timeout=30))
    except HTTPError as refusal:
        reply = json.load(refusal)
    if not reply["success"]:
        sys.exit(reply["error"])
    return reply["pipelineRun"]


run = call("POST", "/run")
while "finished" not in run:
    time.sleep(0.5)
    run = call("GET", f"/runs/{run['id']}")
print(f"Run {run['id']} {run['status']}", run.get("error", ""))
sys.exit(0 if run["status"] == "succeeded" else 1)
"""

_NODE = """\
const pipeline = "$pipeline";

async function call(method, path) {
  const headers = { "x-api-key": process.env.PIPEDECK_API_KEY };
  const reply = await (await fetch(pipeline + path, { method, headers })).json();
  if (!reply.success) throw new Error(reply.error);
  return reply.pipelineRun;
}

async function main() {
  let run = await call("POST", "/run");
  while (!run.finished) {
    await new Promise((resolve) => setTimeout(resolve, 500));
    run = await call("GET", `/runs/$${run.id}`);
  }
  console.log(`Run $${run.id} $${run.status}`, run.error ?? "");
  process.exitCode = run.status === "succeeded" ? 0 : 1;
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
"""


@dataclass(frozen=True)
class CodeSamples:
    curl: str
    python: str
    node: str
    setup: list[str]
    """The commands to give first."""


def code_samples(workspace: Workspace, pipeline: str, url: str | None = None) -> CodeSamples:
    """`url` is where callers reach the API, if that is not where it listens."""
    with workspace.store.read() as db:
        pipeline_id = find_pipeline(db, pipeline).id
    settings, service = workspace.settings(), presence(workspace)
    listening = service.service.address if service.alive and service.service else None
    setup = [f"export PIPEDECK_API_KEY=$(pipedeck key create run-{pipeline_id} --scope run)"]
    if not (url or listening or settings.api_port):
        setup[:0] = [f"pipedeck config set api.port {SUGGESTED_PORT}", "pipedeck service start"]
    host = f"[{settings.api_host}]" if ":" in settings.api_host else settings.api_host
    base = url or listening or f"http://{host}:{settings.api_port or SUGGESTED_PORT}"
    base = base.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    # Quoting keeps the address one string in all three languages.
    root = quote(base.rstrip("/").removesuffix("/v1"), safe=":/[]%")
    address = f"{root}/v1/api/organizations/{ORGANIZATION_ID}/pipelines/{pipeline_id}"
    curl, python, node = (Template(text).substitute(pipeline=address) for text in (_CURL, _PYTHON, _NODE))
    return CodeSamples(curl, python, node, setup)
