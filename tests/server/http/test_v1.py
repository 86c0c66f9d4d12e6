import json
from contextlib import closing

import numpy as np
import pytest
from jsonschema import validate
from openapi_spec_validator import validate as validate_openapi

import margrave as mg
from margrave_server.http.call import MOST_JSON_VALUES
from tests.load import eventually

LINE, PETS = "/v1/models/line:predict", "/v1/models/pets:predict"
CAT = {"kilos": 4, "sound": "purr"}


@pytest.mark.parametrize("model", ["pets", "pets@1", "pets@prod", "pets%40latest"])
def test_a_row_gets_its_version_and_label_and_no_more(http, model):
    answer = http(f"/v1/models/{model}:predict", {"rows": [CAT]})
    assert (answer.status, answer.json) == (200, {"version": 1, "labels": ["félin"]})
    assert answer.headers["content-type"] == "application/json"


@pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")
@pytest.mark.parametrize("count", [3, 3000])
def test_untidy_rows_get_the_answers_and_counts_that_the_sdk_gets(http, sdk, count):
    random = np.random.default_rng(0)
    rows = [{"Sound": "moo", "kilos": "22", "extra": True}, {"Sound": "bark"}]
    rows += [{"kilos": kilos, "Sound": "purr"} for kilos in random.uniform(1, 30, count).tolist()]
    expected = sdk.model("pets").classify(rows, decisions=True, probabilities=True)
    reply = http(PETS, {"rows": rows, "outputs": ["probabilities", "decisions"]}).json
    assert (reply["labels"], reply["classes"]) == (expected.labels.tolist(), ["canine", "félin"])
    np.testing.assert_allclose(reply["probabilities"], expected.probabilities, rtol=1e-9)
    np.testing.assert_allclose(reply["decisions"], expected.decisions, rtol=1e-9)
    assert (reply["filled_gaps"], reply["unseen_categories"]) == (1, 1)


def test_rows_can_be_lists_with_or_without_names_or_none_at_all(http):
    assert http(LINE, {"rows": [[1, 0], [4.5, 0]]}).json["labels"] == [3, 7]
    named = {"names": ["sound", "kilos"], "rows": [["bark", 25]]}
    assert http(PETS, named).json["labels"] == ["canine"]
    assert http(PETS, {"rows": []}).json["labels"] == []


def test_long_whole_numbers_stay_distinct_categories(http, sdk):
    codes = [2**60, 2**60 + 1]
    sdk.fit("serials", {"code": codes * 9}, ["a", "b"] * 9, mg.MaxMargin(), categorical=["code"])
    for rows in ([[code] for code in codes], [{"code": code} for code in [*codes, None]]):
        reply = http("/v1/models/serials:predict", {"rows": rows}).json
        assert (reply["labels"][:2], reply.get("unseen_categories")) == (["a", "b"], None)
    tensor = {"name": "code", "datatype": "INT64", "shape": [3], "data": [*codes, None]}
    reply = http("/v2/models/serials/infer", {"inputs": [tensor]}).json
    assert reply["outputs"][0]["data"][:2] == ["a", "b"]
    sdk.delete_model("serials", 1)


def test_a_number_beside_text_is_not_read_by_the_columns_decimal_comma(http, sdk):
    sdk.fit("commas", {"x": ["0,5", "1,25", "4,5", "5,75"] * 5}, [0, 0, 1, 1] * 5, mg.MaxMargin())
    request = {"rows": [[2.125], ["2,125"], [""]], "outputs": ["decisions"]}
    reply = http("/v1/models/commas:predict", request).json
    assert reply["decisions"][:2] == pytest.approx(
        sdk.model("commas").decision_function([[2.125]] * 2)
    )
    sdk.delete_model("commas", 1)


def test_a_request_can_bring_its_own_missing_values_and_decimal_mark(http):
    def answer(kilos, **rules):
        rows = [CAT | {"kilos": each} for each in kilos]
        return http(PETS, {"rows": rows, "outputs": ["decisions"], **rules}).json

    expected = answer([None, 4.125])
    assert answer([-999, 4.125], missing_values=[-999]) == expected
    assert answer(["unweighed", "4,125"], missing_values=["unweighed"], decimal="comma") == expected


def test_an_offer_of_http_2_is_passed_over_and_loses_no_body(http):
    """Java's client and `curl --http2` make it with each request."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with closing(http.connect()) as connection:
        for _ in range(2):
            connection.request("POST", LINE, b'{"rows": [[5, 0]]}', offer)
            assert json.load(connection.getresponse()) == {"version": 1, "labels": [7]}


def test_a_body_may_be_chunked_and_start_with_a_byte_order_mark(http):
    assert http(LINE, iter([b'\xef\xbb\xbf{"rows"', b": [[5, 0]]}"])).json["labels"] == [7]


@pytest.mark.parametrize(
    ("path", "body", "refusal", "text"),
    [
        (LINE, b"{'rows': 1}", (400, "MALFORMED"), "not JSON"),
        (LINE, b'{"rows": [["\xff"]]}', (400, "MALFORMED"), "not JSON"),
        (LINE, b"[" * 5000, (400, "MALFORMED"), "not JSON"),
        (LINE, [[1, 2]], (400, "MALFORMED"), "the body"),
        (LINE, {"instances": [[1, 2]]}, (400, "MALFORMED"), "'rows'"),
        (LINE, {"rows": [], "output": []}, (400, "MALFORMED"), "'output'"),
        (LINE, {"rows": [], "outputs": ["odds"]}, (400, "MALFORMED"), "probabilities"),
        (LINE, {"rows": [1, 2]}, (400, "MALFORMED"), "all objects"),
        (LINE, {"rows": [[1, 2], [1]]}, (400, "MALFORMED"), "row 1"),
        (LINE, {"rows": [[1, 2]], "names": ["a"]}, (400, "MALFORMED"), "1 names"),
        (LINE, {"rows": [[1, 2, 3]]}, (400, "WRONG_COLUMNS"), "3"),
        (LINE, {"rows": [[]]}, (400, "WRONG_COLUMNS"), "0"),
        (LINE, {"rows": [{"x": 1, "y": 2}]}, (400, "WRONG_COLUMNS"), "as a list"),
        (LINE, {"rows": [[10**400, 2]]}, (400, "NOT_FINITE"), "too large"),
        (LINE, {"rows": [[1, 2]], "outputs": ["probabilities"]}, (400, "INVALID_INPUT"), "no prob"),
        (LINE, {"rows": [[1, 2]] * 20_001}, (413, "LIMIT_EXCEEDED"), "--max-rows"),
        (LINE, b"[]," * MOST_JSON_VALUES, (413, "LIMIT_EXCEEDED"), "JSON values"),
        (PETS, {"rows": [{"sound": "purr"}]}, (400, "WRONG_COLUMNS"), "kilos"),
        ("/v1/models/nobody:predict", {"rows": []}, (404, "NOT_FOUND"), "nobody"),
        ("/v1/models?page_size=x", None, (400, "INVALID_INPUT"), "page_size"),
        ("/v1/model/line:predict", {"rows": []}, (404, "NOT_FOUND"), "/openapi.json"),
        (LINE, None, (405, "INVALID_INPUT"), "POST"),
    ],
    ids=lambda value: str(value)[:30] if not isinstance(value, bytes) else "bytes",
)
def test_a_faulty_request_is_refused_with_its_cause(http, path, body, refusal, text):
    answer = http(path, body)
    assert answer.refusal == refusal
    assert text in answer.json["error"]


def test_a_refusal_locates_its_cell_and_its_line_in_the_log(http, server):
    answer = http(PETS, {"rows": [CAT, CAT | {"kilos": [4]}]}, x_request_id="trace-me")
    assert (answer.json["rows"], answer.json["column"]) == ([1], "kilos")
    assert answer.json["request_id"] == answer.headers["x-request-id"] == "trace-me"
    (line,) = (json.loads(line) for line in server.log.splitlines() if "trace-me" in line)
    assert (line["method"], line["code"], line["model"]) == (
        "Predict",
        "INVALID_ARGUMENT",
        "pets@1",
    )


def test_a_body_past_the_limit_is_refused_whether_or_not_it_declares_its_size(http):
    declared = http(LINE, b"", content_length=str(2**40))
    chunked = http(LINE, iter([b" " * 2**20] * 17))
    for answer in (declared, chunked):
        assert answer.refusal == (413, "LIMIT_EXCEEDED")
        assert "--max-message-bytes" in answer.json["error"]


def test_endless_headers_are_refused(http):
    with closing(http.connect()) as connection:
        connection.send(b"GET /v1/health HTTP/1.1\r\nx-long: " + b"a" * 70_000)
        assert connection.sock.recv(12) == b"HTTP/1.1 400"


def test_models_are_described_and_listed_in_pages(http):
    line, pets = (http(f"/v1/models/{name}").json for name in ("line", "pets"))
    assert (line["kind"], line["classes"], line["spec"]["C"]) == ("max_margin", [3, 7], "Infinity")
    assert [(each["name"], each["kind"]) for each in pets["features"]] == [
        ("kilos", "number"),
        ("sound", "category"),
    ]
    first = http("/v1/models?page_size=1").json
    second = http(f"/v1/models?page_token={first['next_page_token']}").json
    assert [each["name"] for each in first["models"] + second["models"]] == ["line", "pets"]
    assert second["models"][0].items() <= pets.items()


def test_predictions_count_in_the_same_metrics_and_give_their_memory_back(http, server):
    def counted():
        return [
            server.metric("margrave_calls_total", method="Predict", code="OK"),
            server.metric("margrave_prediction_seconds_count", model="line", version="1"),
            server.metric("margrave_predicted_rows_total", model="line"),
            server.metric("margrave_work_bytes"),
        ]

    before = counted()
    assert http(LINE, {"rows": [[1, 0]] * 10_000}).status == 200
    assert np.subtract(counted(), before).tolist() == [1, 1, 10_000, 0]


def test_a_caller_that_hangs_up_ends_its_call(http, server):
    with closing(http.connect()) as connection:
        connection.request("POST", PETS, json.dumps({"rows": [CAT] * 20_000}))
    eventually(lambda: server.metric("margrave_calls_total", method="Predict", code="CANCELLED"))
    assert server.metric("margrave_work_bytes") == 0


def test_the_openapi_description_is_valid_and_every_path_answers_as_it_says(http):
    description = http("/openapi.json").json
    validate_openapi(description)
    requests = {
        "predict": {"rows": [CAT, {"kilos": None}], "outputs": ["log_densities", "point_scores"]},
        "infer": {
            "inputs": [{"name": "x", "datatype": "BYTES", "shape": [2], "data": ["4", "purr"]}]
        },
    }

    def check(value, part):
        validate(value, description | part["content"]["application/json"]["schema"])

    for path, operations in description["paths"].items():
        ((verb, operation),) = operations.items()
        body = next((each for end, each in requests.items() if path.endswith(end)), None)
        assert (verb == "post") == (body is not None)
        if body:
            check(body, operation["requestBody"])
        answer = http(path.format(model="pets", name="pets", version=1), body)
        assert answer.status == 200, path
        check(answer.json, operation["responses"]["200"])
    check(http(PETS, {"rows": [1]}).json, operation["responses"]["default"])
