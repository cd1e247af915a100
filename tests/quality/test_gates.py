"""A nightly job's gates, on a server that speaks OpenAI's chat API."""

import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import snapshot_download

import vlmconvert
from tests.generic.pages import page
from tests.support import llama_cpp
from tests.support.commands import invoke, spawn
from tests.support.hub import serve

KEY = "a-key-for-this-test"


@pytest.fixture
def server():
    """It answers with the prompt, or with what `changes` has for it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append((self.headers["Authorization"], body))
            prompt = body["messages"][-1]["content"][-1]["text"]
            self.send_response(200 if body["model"] == "reader" else 401)
            self.end_headers()
            choice = {"delta": {"content": served.changes.get(prompt, prompt)}, "finish_reason": served.reason}
            self.wfile.write(
                f"data: {json.dumps({'to': self.headers['Authorization'], 'choices': [choice]})}\n\n".encode()
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.changes, served.reason = [], {}, "stop"
        served.address = f"http://127.0.0.1:{served.server_port}/v3"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def evaluate(server, tmp_path):
    (tmp_path / "t.csv").write_text(
        "prompt,answer\n" + "".join(f"line {number},line {number}\n" for number in range(5))
    )
    return lambda *more: invoke(
        "evaluate", server.address, "--model", "reader", "--probes", tmp_path / "t.csv", "--metric", "cer", *more
    )


def test_a_floor_fails_with_the_worst_samples_and_their_accepted_answers(server, evaluate):
    server.changes = {"line 3": "lane 3"}

    passed, failed = evaluate("--min-score", 0.96), evaluate("--min-score", 0.97)

    assert (passed.exit_code, failed.exit_code) == (0, 1)
    for shown in (passed, failed):
        assert "said 'lane 3'; accepted: 'line 3'" in shown.stdout
    assert evaluate("--min-score", 97).exit_code == 2


def test_a_baseline_names_the_samples_that_got_worse_and_must_be_of_the_same_kind(server, evaluate, tmp_path):
    server.changes = {"line 1": "lime 1"}
    (baseline := tmp_path / "old.json").write_text(
        evaluate("--format", "json").stdout, "utf-16"
    )  # as PowerShell saves it
    server.changes |= {"line 3": "lane 9"}

    failed = evaluate("--baseline", baseline, "--max-drop", 0.05, "--format", "json")

    (failure,) = json.loads(failed.stdout)["failures"]
    assert (failed.exit_code, "lane 9" in failure, "lime 1" in failure) == (1, True, False)
    assert evaluate("--baseline", baseline, "--max-drop", 0.07).exit_code == 0
    for other, says in ((("--metric", "wer"), "scored by cer"), (("--limit", 3), "from other samples")):
        refused = evaluate("--baseline", baseline, *other)
        assert (refused.exit_code, says in refused.stderr) == (2, True)


def test_a_csv_can_have_a_row_for_each_sample_and_a_cut_answer_is_named(server, evaluate):
    server.changes, server.reason = {"line 0": "=1+1"}, "length"

    done = evaluate("--format", "csv", "--per-sample")

    assert [row["answer"] for row in csv.DictReader(io.StringIO(done.stdout))][:2] == ["'=1+1", "line 1"]
    assert "5 answers" in done.stderr


def test_the_key_goes_to_the_server_alone(server, evaluate, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "for another service")
    evaluate("--limit", 1)
    monkeypatch.setenv("VLMCONVERT_API_KEY", KEY)

    refused = evaluate("--model", "other", "--format", "json", "--page", tmp_path / "page.html")

    assert [key for key, _ in server.requests] == [None, f"Bearer {KEY}"]
    assert (refused.exit_code, "401" in refused.stdout) == (1, True)
    assert KEY not in refused.output + (tmp_path / "page.html").read_text()


def test_the_default_length_fits_a_page_and_a_schema_is_sent(server):
    schema = {"type": "object"}
    rows = [{"image": page((60, 40), []), "Vendor": "x" * 3000}]

    evaluation = vlmconvert.evaluate(server.address, rows, model="reader", prompt="Go", json_schema=schema)

    ((_, body),) = server.requests
    assert (evaluation.metric, body["max_tokens"] > 3000) == ("json", True)
    assert body["response_format"]["json_schema"]["schema"] == schema
    assert evaluation.results[0].failed_fields == {"Vendor": 1}


@pytest.mark.slow
@pytest.mark.skipif(llama_cpp.SOURCE is None, reason="LLAMA_CPP does not name a build of llama.cpp")
def test_a_real_llama_cpp_server_reads_a_page(tmp_path):
    llama_cpp.convert(snapshot_download("ibm-granite/granite-docling-258M"), tmp_path)
    lines = ["Harbour dues", "Each ship pays by its length."]
    rows = [{"image": page((1240, 600), lines), "prompt": "Convert this page to docling.", "answer": " ".join(lines)}]

    with llama_cpp.serving(tmp_path) as (address, _):
        (result,) = vlmconvert.evaluate(address, rows, model="docling", metric="cer").results

    assert (result.error, result.error_rate, result.answers[0].finished) == (None, 0, True)
    assert result.first_token_ms and result.tokens_per_second


def test_a_hub_data_set_is_scored_on_its_validation_split(server, tmp_path):
    (folder := tmp_path / "set").mkdir()
    for split in ("train", "validation"):
        (folder / f"{split}.jsonl").write_text(json.dumps({"query": split, "response": "validation"}))

    with serve(tmp_path / "home", {"owner/set": folder}) as hub:
        done = spawn(
            "evaluate", server.address, "--model", "reader", "--probes", "owner/set", "--format", "json", env=hub.env
        )

    assert json.loads(done.stdout)["results"][0]["score"] == 1
