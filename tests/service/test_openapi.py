import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

POSTS = ["/v1/predict", "/v1/openrtb", "/v1/outcomes"]
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def schema(service):
    return schemathesis.openapi.from_url(f"{service.url}/openapi.json")


@pytest.mark.parametrize("path", POSTS)
def test_the_example_in_the_docs_works(schema, path):
    example = schema.raw_schema["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"]
    response = schema[path]["POST"].Case(body=example, media_type="application/json").call_and_validate(checks=CHECKS)
    assert response.status_code == 200
    assert not any(word in response.text for word in ("warnings", "error", "reason"))


@pytest.mark.parametrize("path", ["/v1/model", "/healthz", "/readyz"])
def test_what_describes_the_service_follows_the_document(schema, path):
    assert schema[path]["GET"].Case().call_and_validate(checks=CHECKS).status_code == 200


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
@pytest.mark.parametrize("path", POSTS)
def test_any_body_gets_a_reply_that_the_document_describes(schema, path, mode):
    @settings(max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(schema[path]["POST"].as_strategy(generation_mode=mode))
    def check(case):
        case.headers = {}  # A generated X-Timeout-Ms would rightly get a 503.
        case.call_and_validate(checks=CHECKS)

    check()
