"""No service runs here, so what is generated is saved and queued, but never run or sent."""

import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import response_schema_conformance

from core.pipelines.definition import Definition
from core.steps.catalog import GROUP_OF, step_class
from tests.support.api import ROWS, api, check_block  # noqa: F401

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)
COPIED_KEYS = [
    "name",
    "transformationBlockId",
    "filter",
    "pathFilters",
    "parameters",
    "projectId",
    "label",
    "id",
]


def test_schemathesis_finds_no_server_error(api):
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json").json())
    api.create()
    # Deleting comes last, so that the others have a pipeline to work on.
    for operation in sorted(
        (found.ok() for found in schema.get_all_operations()), key=lambda o: o.method == "delete"
    ):
        cases = st.one_of(
            [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )

        @settings(max_examples=20 if operation.body else 6)
        @given(cases, st.booleans())
        def attempt(case, with_real_ids):
            if with_real_ids:
                case.path_parameters = dict.fromkeys(case.path_parameters or (), 1)
            response = case.call(base_url=api.url, headers={"x-api-key": api.key})
            assert response.status_code < 500 or case.path == "/healthz", response.text
            case.validate_response(response, checks=[response_schema_conformance])

        attempt()


def test_no_value_in_a_setting_or_a_step_is_a_server_error(api, check_block):
    def some(keys):
        return st.dictionaries(st.sampled_from(list(keys)), VALUES, min_size=1, max_size=2)

    own = st.sampled_from(list(GROUP_OF)).flatmap(
        lambda use: some(step_class(use).model_fields).map(lambda step: step | {"use": use})
    )
    copied = some(COPIED_KEYS).map(lambda step: {"name": "copied", "transformationBlockId": 12} | step)
    number = api.create()

    @settings(max_examples=80)
    @given(some(Definition.model_fields) | (own | copied).map(lambda step: {"steps": [ROWS, step]}))
    def attempt(body):
        api.ask("POST", f"/{number}", body)
        assert api.pipeline(number)["id"] == number

    attempt()
