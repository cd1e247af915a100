"""A number is read whole and by its value, under the default metric and under `number`."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmconvert import UsageError
from vlmconvert.evaluation.metrics import choose_metric, last_number
from vlmconvert.samples.sample import Sample

BOTH = pytest.mark.parametrize("metric", ["contains", "number"])
WRITTEN = {
    "1234.5": [
        *("$1,234.50.", "1.234,50 €", "1 234,50", "1\u00a0234,50", "1\u202f234,50 €", "1\u2009234.5", "CHF 1'234.50"),
        *(
            "1’234.50",
            "USD1234.5",
            "Rs.1,234.50",
            "1.2345E+03",
            "1,2345e3",
            "1.2345 × 10³",
            "１，２３４．５",
            "+1234.5",
        ),
        *("١٬٢٣٤٫٥", "Total - 1234.5", "Total-1234.5", "1.2345 thousand", "2x1234.50", "Total.....1234.50"),
    ],
    "1234567": ["1,234,567", "12,34,567", "1.234.567", "1 234 567", "₹12,34,567/-", "1.234567 million", "123.4567万"],
    "-5.01": [
        *("-5.01", "−5.01", "–5,01 €", "-$5.01", "$-5.01", "-$ 5.01", "($5.01)", "$(5.01)", "(5.01)", "(5,01 €)"),
        *("5.01-", "5,01- EUR", "The balance is ($5.01).", "温度是-5.01度", "Total:-5.01", "(5.01%)", "-5.01e0"),
    ],
    "-7.25": ["-HK$7.25", "(CA$7.25)", "( $7.25 )", "-\\$7.25", "-**7.25**", "minus 7.25"],
    "12000": ["1万2000円", "1만 2000원", "12k", "12千", "0.12 lakh"],
    "120000000": ["1億2000万", "$0.12B"],
    "43.5": ["R43.50", "PHP43.50", "TOTAL43.50"],
    "8": ["08", "10 minus 8", "8千克"],
    "-500": ["(500)", "500-", "It is ($500)."],
    "1234": ["1,234", "1234,-", "It was built (1234) long ago."],
    "12.5": ["12,50", "12.5%", "12.5 percent", "some (12.5%)", "012.50"],
    "0.125": ["0,125", "about .125", "1.25e-1"],
    "1.234": ["1.234"],
    "5": ["pages 3-5", "3%-5%", "$3-$5", "3€-5€", "a 5-star hotel", "5kg", "1,2,5", "5 on 2024-01-07 at 10:35", "5.00"],
}


@BOTH
@pytest.mark.parametrize(("value", "written"), [(value, text) for value, texts in WRITTEN.items() for text in texts])
def test_numbers_as_people_write_them(metric, value, written):
    score = choose_metric(metric).score

    assert last_number(written).value == Decimal(value)
    assert (score(written, [value]), score(written, [str(-Decimal(value))])) == (1, 0)


@BOTH
@pytest.mark.parametrize(
    ("answer", "accepted", "score"),
    [
        ("It is 1234.5", "1 234,50 €", 1),
        ("-5.01", "($5.01)", 1),
        ("5.01", "($5.01)", 0),
        ("9 234,50", "1 234,50", 0),
        ("9 234,50", "234,50", 0),
        ("1,234", "1", 0),
        ("1,234", "234", 0),
        ("5 million", "5", 0),
        ("$5M", "5000000", 1),
        ("5m", "5", 1),
        ("1万2000円", "2000", 0),
        ("1 1/2", "1", 0),
        ("5²", "2", 0),
        ("(3)", "3", 1),
        ("(3)", "-3", 1),
        ("(500)", "500", 0),
        ("Rp 60.000", "60000", 1),
        ("5 CAD", "5 USD", 0),
        ("5 RMB", "CNY 5", 1),
        ("1½", "1", 0),
        ("5²", "52", 0),
        ("12.5%", "0.125", 1),
        ("0.125", "12.5%", 1),
        ("I am 100% sure.", "1", 0),
        ("5 USD", "$5.00", 1),
        ("€5", "$5", 0),
        ("$5", "5%", 0),
        ("on 2024-01-05", "5", 0),
        ("on 12/05/2024", "12", 0),
        ("on 12.05.2024", "12.05", 0),
        ("at 10:35", "35", 0),
        ("v1.2", "1.2", 0),
        ("1.2.3", "1.2", 0),
        ("version 1.10", "1.1", 0),
        ("id 007", "7", 0),
        ("agent (007)", "7", 0),
        ("id 4f3a9", "4", 0),
        ("123456789012345678901234567891", "123456789012345678901234567890", 0),
    ],
)
def test_only_the_same_value_is_accepted(metric, answer, accepted, score):
    assert choose_metric(metric).score(answer, [accepted]) == score


@pytest.mark.parametrize(
    ("answer", "accepted", "score"),
    [
        ("It is 007.", "007", 1),
        ("It is 7.", "007", 0),
        ("Due on 2024-01-05.", "2024-01-05", 1),
        ("version 1.10", "1.10", 1),
        ("1.2.30", "1.2.3", 0),
        ("pages 3 – 5", "3-5", 1),
        ("1.50-2.50", "1.5 - 2.5", 1),
        ("[10,20,30,40]", "10, 20, 30, 40", 1),
        ("[0.5,0.25]", "0.5, 0.25", 1),
        ("[44,131,163,145]", "44, 131, 163, 145", 1),
        ("[44, 131, 163, 145]", "[44,131,163,145]", 1),
        ("[44, 131, 163, 146]", "[44,131,163,145]", 0),
        ("<|box_start|>(100,200),(300,400)<|box_end|>", "(100, 200), (300, 400)", 1),
        ("January 5,1998", "January 5, 1998", 1),
        ("Jan 05, 2024", "Jan 5, 2024", 1),
        ("at 09:05", "9:05", 1),
        ("The date is 2024-01-05.", "2024", 1),
        ("Milk 2 $4.50", "$4.50", 1),
    ],
)
def test_dates_ranges_versions_and_ids_are_found_as_they_are_written(answer, accepted, score):
    assert choose_metric("contains").score(answer, [accepted]) == score


@BOTH
@given(
    cents=st.integers(-(10**13), 10**13),
    signs=st.sampled_from([",.", ".,", " ,", " .", "'.", "\u202f,"]),
    sentence=st.sampled_from(["{}", "The total is {}.", "**{} €**", "合计{}元", "<fcel>{}<loc_3>"]),
)
def test_an_amount_in_any_convention_is_itself_and_no_neighbour(metric, cents, signs, sentence):
    amount = Decimal(cents) / 100
    answer = sentence.format(f"{amount:,.2f}".translate(str.maketrans(",.", signs)))
    score = choose_metric(metric).score

    assert (score(answer, [f"{amount:.2f}"]), score(answer, [f"{amount + 1000:.2f}"])) == (1, 0)


def samples(*answers):
    return [Sample(f"{number}.png", "?", (), (answer,)) for number, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("metric", "answers", "says"),
    [
        ("number", ["10, 20"], "'10, 20' of 0.png holds 2 numbers: 10 and 20"),
        ("number", ["1,2,3"], "holds 3 numbers"),
        ("number", ["3-5"], "holds 2 numbers"),
        ("number", ["2024-01-05"], "holds no number"),
        ("number", ["007"], "holds no number"),
        ("number", ["<loc_44>"], "holds no number"),
        ("number", ["12,50", "1.234 kg"], "'1.234 kg' of 1.png can mean two numbers, since .* 12,50"),
        ("contains", ["1.234 €"], "money seldom has three decimals"),
        ("contains", ["60.000", "25.500"], "a dot also divides thousands"),
        ("contains", ["1,234", "0,512"], "'1,234' of 0.png can mean two numbers"),
    ],
)
def test_an_accepted_number_that_can_mean_two_things_is_refused(metric, answers, says):
    with pytest.raises(UsageError, match=says):
        choose_metric(metric).refuse_unfit(samples(*answers))


@BOTH
@pytest.mark.parametrize("answers", [["$1,234", "$1.234 million", "3.142", "12.50"], ["1234", "1,2340", "1.234,50"]])
def test_clear_numbers_are_not_refused(metric, answers):
    assert choose_metric(metric).refuse_unfit(samples(*answers)) is None
