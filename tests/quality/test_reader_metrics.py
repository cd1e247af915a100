"""The metrics for transcriptions, options and fields."""

import json

import jiwer
import pytest

from vlmconvert import UsageError
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.metrics import choose_metric
from vlmconvert.evaluation.results import Result, compared, described, scored
from vlmconvert.evaluation.said import Said
from vlmconvert.samples.sample import Sample

ACCEPTED = ["the quick brown fox jumps over the lazy dog", "Total: 12.50", "a"]
SAID = ["the quick brwn fox jumps over lazy dog", "total: 12.50 EUR", "b c d"]


def result_of(metric, said, accepted):
    samples = [Sample(str(number), "?", answers=(text,)) for number, text in enumerate(accepted)]
    answers = Answers(tuple(Said(text) if isinstance(text, str) else text for text in said))
    return scored(Result("model"), answers, samples, choose_metric(metric).fitted_to(samples))


@pytest.mark.parametrize("count", [50, 200])
def test_pages_without_a_fault_do_not_rule_out_a_rare_one(count):
    pages = ["a page"] * count
    result = compared(result_of("cer", pages, pages), result_of("cer", pages, pages))

    # By the rule of three, 3 in `count` pages may be lost although none of these is.
    assert (result.score, result.difference) == (1, 0)
    assert result.score_interval == pytest.approx((1 - 3 / count, 1), abs=1.1 / count)
    assert result.difference_interval == pytest.approx((-3 / count, 3 / count), abs=1.1 / count)


@pytest.mark.parametrize(("metric", "rate"), [("cer", 15 / 56), ("wer", 7 / 12)])
def test_the_rate_is_jiwers_for_the_whole_set(metric, rate):
    result = result_of(metric, SAID, ACCEPTED)

    assert result.error_rate == pytest.approx(getattr(jiwer, metric)(ACCEPTED, SAID)) == pytest.approx(rate)
    assert result.score == pytest.approx(1 - rate)
    assert result.answers[2].score == 0
    assert compared(result, result_of(metric, ACCEPTED, ACCEPTED)).difference == pytest.approx(-rate)


def test_markup_counts_only_where_the_accepted_answer_has_some():
    said = "<doctag><text><loc_4>Net</text>\n<text>Gro\u0308ße</text>"

    assert result_of("cer", [said], ["Net Größe"]).error_rate == 0
    assert result_of("cer", [said], ["<text>Net Größe</text>"]).error_rate > 0.5


def test_a_refused_page_counts_with_its_whole_length():
    assert result_of("cer", [Said("", refusal="too long"), "b"], ["aaa", "b"]).error_rate == 0.75


@pytest.mark.parametrize(
    ("said", "score"),
    [
        *((said, 1) for said in ("B", "b.", "(B)", "**B**", "B. dark red", "The answer is B.", "It is dark red.")),
        *((said, 0) for said in ("A", "red", "A dog is shown.", "(A) or (B)", "dark red or green", "")),
    ],
)
def test_an_option_is_picked_by_its_letter_or_its_text(said, score):
    assert choose_metric("choice").judge(said, ["B"], ["red", "dark red", "green"]).score == score


def test_fields_are_compared_as_texts_numbers_and_dates():
    accepted = [
        {"Vendor": "Nord GmbH", "Date": "03/04/2025", "Total": "$1,234.50", "Id": "007", "Note": ""},
        {"Vendor": "Süd", "Date": "25/04/2025", "Total": "3", "Id": "1", "Note": ""},
        {"Vendor": "West", "Date": "01/02/2025", "Total": "4", "Id": "2", "Note": ""},
    ]
    said = [
        '```json\n{"vendor": "nord gmbh", "date": "April 3, 2025", "total": 1234.5, "id": "7", "note": null}\n```',
        '{"Vendor": "Süd", "Date": "2025-04-25", "Total": 3.01, "Id": 9}',
        '{"Vendor": "West", "Date": "2025-01-02", "Total": 4',
    ]

    result = result_of("json", said, list(map(json.dumps, accepted)))

    assert [answer.score for answer in result.answers] == [0.8, 0.6, 0]
    assert list(result.failed_fields.items())[:2] == [("Id", 1), ("Total", pytest.approx(2 / 3))]


def test_dates_that_can_be_read_two_ways_are_refused():
    with pytest.raises(UsageError, match="03/04/2025 in the field 'Date' may have its day or its month first"):
        result_of("json", [""], ['{"Date": "03/04/2025"}'])


def test_a_wrong_page_is_shown_without_markup_from_where_it_goes_wrong():
    (answer,) = result_of("cer", [f"<text>{'word ' * 50}12.60</text>"], [f"{'word ' * 50}12.50"]).answers

    assert described(answer).endswith("word 12.60'; accepted: '...d word word word word word 12.50'")
