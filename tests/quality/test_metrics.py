"""Metrics, intervals and the reading of accepted answers, against independent computations."""

import functools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from vlmconvert import UsageError, VlmconvertError
from vlmconvert.evaluation.intervals import difference, mean_score, spread
from vlmconvert.evaluation.metrics import choose_metric
from vlmconvert.samples.own_files import read_samples
from vlmconvert.samples.sample import Sample
from vlmconvert.samples.tables import Reading


@pytest.mark.parametrize(
    ("metric", "answer", "accepted", "score"),
    [
        ("contains", "The total is $43.50.", ["43.50"], 1),
        ("contains", "It is 143.50.", ["43.50"], 0),
        ("contains", "It is 43.505", ["43.50"], 0),
        ("contains", "1,043 or 0.043", ["043"], 0),
        ("contains", "Items 3, 4 and 5.", ["4"], 1),
        ("contains", "DIE  STRASSE", ["Weg", "die Straße"], 1),
        ("contains", "合计４３元", ["43"], 1),
        ("contains", "abc", ["a.c"], 0),
        ("exact", "Joe's 9-5", ["Joe’s 9–5"], 1),
        ("exact", " Yes. ", ["yes"], 1),
        ("exact", "Yes, it is.", ["yes"], 0),
        ("anls", "Coca Cola", ["coca-cola", "pepsi"], 8 / 9),
        ("anls", "abxy", ["abcd"], 0),
        ("number", "3 items make 1.234,50 €", ["1234.5"], 1),
        ("number", "none", ["0"], 0),
    ],
)
def test_scores(metric, answer, accepted, score):
    assert choose_metric(metric).score(answer, accepted) == pytest.approx(score)


@given(st.text("abc", max_size=7), st.text("abc", min_size=1, max_size=7))
def test_anls_is_the_textbook_one(answer, expected):
    @functools.cache
    def edits(one, other):
        if not one or not other:
            return len(one + other)
        return min(
            edits(one[1:], other) + 1, edits(one, other[1:]) + 1, edits(one[1:], other[1:]) + (one[0] != other[0])
        )

    distance = edits(answer, expected) / max(len(answer), len(expected))

    assert choose_metric("anls").score(answer, [expected]) == pytest.approx(1 - distance if distance < 0.5 else 0)


def test_a_tolerance_includes_its_ends():
    assert [choose_metric(None, "0.01").score(said, ["0.30"]) for said in ("0.31", "0.29", "0.32")] == [1, 1, 0]
    assert [choose_metric("number", "5%").score(said, ["-200"]) for said in ("-210", "-211", "200")] == [1, 0, 0]


def test_the_users_own_function(tmp_path):
    file = tmp_path / "my score.py"
    file.write_text(
        "import numpy\ndef half(a, e): return len(e) / 4\ndef same(a, e): return numpy.bool_(a in e)\n"
        "def large(a, e): return 7\ndef broken(a, e): return e[9]\n"
    )

    assert choose_metric(f"{file}:half").score("x", ["a", "b"]) == 0.5
    assert choose_metric(f"{file}:same").score("a", ["a"]) == 1
    for name, says in (("large", "returned 7"), ("broken", "failed on the answer 'x': IndexError")):
        with pytest.raises(VlmconvertError, match=says):
            choose_metric(f"{file}:{name}").score("x", ["a"])
    with pytest.raises(UsageError, match="has no function 'other'"):
        choose_metric(f"{file}:other")


@pytest.mark.parametrize(
    ("metric", "tolerance", "says"),
    [("bleu", None, "not a metric"), ("exact", 1, "is for the metric number"), ("number", "-1", "not a tolerance")],
)
def test_bad_metrics(metric, tolerance, says):
    with pytest.raises(UsageError, match=says):
        choose_metric(metric, tolerance)


def test_an_answer_without_a_number_is_refused_for_that_metric():
    with pytest.raises(UsageError, match="'n/a' of a holds no number"):
        choose_metric("number").refuse_unfit([Sample("a", "?", (), ("n/a",))])


@pytest.mark.parametrize(("right", "count"), [(0, 5), (3, 3), (17, 40), (1, 1)])
def test_a_scores_interval_is_scipys(right, count):
    expected = binomtest(right, count).proportion_ci(method="wilson")

    assert mean_score([1.0] * right + [0.0] * (count - right)) == pytest.approx((right / count, *expected))


@pytest.mark.parametrize(("wins", "losses", "count"), [(0.1, 0.1, 20), (0.02, 0.2, 40), (0.0, 0.05, 10)])
def test_a_differences_interval_covers_the_truth_and_is_no_wider_than_needed(wins, losses, count):
    chance = random.Random(0)
    intervals = []
    for _ in range(2000):
        pairs = chance.choices([(1, 0), (0, 1), (1, 1)], [wins, losses, 1 - wins - losses], k=count)
        intervals.append(difference(*zip(*pairs, strict=True)))

    assert (
        np.mean([low <= wins - losses <= high for _, low, high in intervals]) >= 0.935
    )  # 0.95, less the noise of the draws
    assert np.mean([high - low for _, low, high in intervals]) < 4 * ((wins + losses + 2 / count) / count) ** 0.5


def test_a_spread_is_numpys():
    values = [9.0, 1.0, 4.0, 7.0, 30.0]

    assert spread([None, *values]) == pytest.approx(tuple(np.percentile(values, [50, 10, 90])))
    assert (spread([None]), spread([2.0])) == (None, (2, 2, 2))


@pytest.mark.parametrize(
    ("name", "text", "answers"),
    [
        ("a.csv", "prompt,answer\n?, 12.50 | 12.5", ("12.50", "12.5")),
        ("a.csv", "Question;Answer 1;Answer 2\n?;yes;", ("yes",)),
        ("a.csv", "prompt,answers\n?,\"['a|b', 'it\\'s']\"", ("a|b", "it's")),
        ("a.csv", "prompt,ground_truth\n?,[none]", ("[none]",)),
        ("a.jsonl", '{"prompt": "?", "answer": 12.50}', ("12.50",)),
        ("a.jsonl", '{"prompt": "?", "answers": ["a|b", 0, null]}', ("a|b", "0")),
        ("a.jsonl", '{"prompt": "?", "answer": "a|b"}', ("a|b",)),
        ("a.jsonl", '{"prompt": "?", "answer": "[\\"a\\", \\"b\\"]"}', ('["a", "b"]',)),
        ("a.jsonl", '{"prompt": "?", "answer": "[1, 2]"}', ("[1, 2]",)),
        ("a.jsonl", '{"prompt": "?", "answers": ["3", "4.5"]}', ("3", "4.5")),
        ("a.jsonl", '{"prompt": "?", "answers": [3, 3]}', ("3", "3")),
        ("a.csv", "prompt,answers\n?,['red' 'dark red']", ("red", "dark red")),
        ("a.csv", 'prompt,answer\n?,"| a | b |\n|---|---|\n| 1 | 2 |"', ("| a | b |\n|---|---|\n| 1 | 2 |",)),
        ("a.csv", 'prompt,answer\n?,"Sums\na | b\n--- | ---\n1 | 2"', ("Sums\na | b\n--- | ---\n1 | 2",)),
        ("a.csv", "prompt,answer\n?,| tea | 3.50 |", ("| tea | 3.50 |",)),
        ("a.csv", "prompt,answer\n?,<|box_start|>1 2<|box_end|>", ("<|box_start|>1 2<|box_end|>",)),
        ("a.csv", "prompt,answer\n?,<|a|>1|<|b|>2", ("<|a|>1", "<|b|>2")),
        ("a.csv", 'prompt,answer\n?,"{""shop"": ""a|b""}"', ('{"shop": "a|b"}',)),
        ("a.jsonl", '{"prompt": "?", "answer": NaN}', ()),
        ("a.csv", "prompt,answer,label\n?,yes,", ("yes",)),
    ],
)
def test_accepted_answers_as_people_save_them(tmp_path, name, text, answers):
    (tmp_path / name).write_text(text)
    notes = []

    assert ([sample.answers for sample in read_samples(tmp_path / name, notes.append)], notes) == ([answers], [])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("prompt,answer,label\n?,4.50,card", "several columns that could hold the answer: 'answer' and 'label'"),
        ("prompt,Reference,answer1\n?,R-17,\n?,,4.50", "'Reference' and 'answer1'"),
        ('{"prompt": "?", "answer": [10, 20.5, 30]}', "table:1: [10, 20.5, 30] may be one answer"),
        ('prompt,answer\n?,"[10, 20]"', "table:2: [10, 20] may be one answer"),
        ('prompt,answer\n?,"Corner Market\nTel 1 | Fax 2"', "several lines and a |"),
    ],
)
def test_answers_that_can_mean_two_things_are_refused_unless_they_are_not_needed(tmp_path, text, says):
    (tmp_path / "table").write_text(text)

    with pytest.raises(UsageError) as refusal:
        read_samples(tmp_path / "table")

    assert says in refusal.value.message
    assert read_samples(tmp_path / "table", reading=Reading(with_answers=False))[0] == Sample("text 1", "?")


def test_every_column_that_is_not_used_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("id,prompt,text,total,empty\n1,?,other,4.50,")
    notes = []

    read_samples(tmp_path / "a.csv", notes.append)

    assert notes == ["a.csv has 3 columns that vlmconvert does not use: 'id', 'text' and 'total'."]


def test_a_column_of_mappings_is_named_and_does_not_refuse_the_table(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prompt": "?", "answers": [{"answer": "red", "votes": 3}]}')
    notes = []

    (sample,) = read_samples(tmp_path / "a.jsonl", notes.append)

    assert (sample.answers, notes) == ((), ["a.jsonl has 1 column that vlmconvert does not use: 'answers'."])
