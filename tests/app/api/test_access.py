"""Tokens, and requests that a browser makes for another site."""

import base64

import pytest

from tests.services import Service, trueward

SUBMIT, OPERATOR, NEXT = (
    "submit-0123456789abcdef",
    "operator-0123456789abcdef",
    "next-0123456789abcdef",
)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def service(tmp_path_factory, compiled):
    tokens = {"submit_token": f"{SUBMIT}, {NEXT}", "operator_token": OPERATOR}
    with Service(tmp_path_factory.mktemp("guarded"), **tokens) as running:
        yield running.ready()


def test_a_submitter_gets_answers_and_an_operator_gets_everything(service):
    password = {"Authorization": "Basic " + base64.b64encode(f"me:{OPERATOR}".encode()).decode()}
    offers = [{}, bearer("wrong"), bearer(SUBMIT), bearer(NEXT), bearer(OPERATOR), password]
    posted = [service.request("/v1/transactions", {"id": 1}, offer)[0] for offer in offers]
    assert posted == [401, 401, 200, 200, 200, 200]
    for path in ("/metrics", "/v1/system", "/v1/projects"):
        assert [service.request(path, None, o)[0] for o in offers] == [401, 401, 403, 403, 200, 200]


@pytest.mark.parametrize(
    "header", [{"Origin": "https://shop.example"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_a_remembered_password_is_no_use_to_another_site(service, header):
    assert service.request("/v1/system", None, bearer(OPERATOR) | header)[0] == 403
    assert (
        service.request("/v1/system", None, bearer(OPERATOR) | {"Host": "ours.example"})[0] == 200
    )


def test_send_uses_the_token_and_nothing_repeats_it(service, tmp_path):
    (file := tmp_path / "t.csv").write_text("id\n2\n")
    arguments = "send", "transactions", file, "--url", service.url
    assert "401" in trueward(*arguments).stderr
    assert trueward(*arguments, submit_token=SUBMIT).returncode == 0
    service.request("/v1/labels", b"{", bearer(SUBMIT))
    said = service.log + service.request("/metrics", None, bearer(OPERATOR))[1]
    said += trueward("run", operator_token="short-secret").stderr
    assert "at least 16" in said
    assert not any(secret in said for secret in (SUBMIT, OPERATOR, "short-secret"))
