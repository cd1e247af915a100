"""The default metric finds whole words, and markup counts only where the accepted answer has some."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmconvert.evaluation.metrics import NAMES, choose_metric

DOCTAGS = "<doctag><text><loc_44><loc_31>Hello world</text></doctag>"
contains = choose_metric("contains").score


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ("No, it is not.", "no"),
        ("Yes", "Yes."),
        ("No. 3 are left.", "no"),
        ("It is **red**, or _red_-brown.", "red"),
        ("a red-tiled roof", "red"),
        ("Corner\nMarket", "corner market"),
        ("It is Joe’s.", "Joe"),
        ("C'est de l'eau.", "eau"),
        ("I can’t.", "can't"),
        ("un cafe\u0301 noir", "café"),
        ("Rech\u00adnung", "Rechnung"),
        ("Answer: (B) a dog", "B"),
        ("A", "a"),
        ("A. a dog", "A"),
        ("A is right.", "A"),
        ("A because it is red", "A"),
        ("A would be correct", "A"),
        ("Answer: A Paris", "A"),
        ("There is no dog.", "no"),
        ("The answer is no. 2 people are there", "no"),
        ("**Corner** Market", "Corner Market"),
        ("at 10:35 AM", "10:35 a.m."),
        ("twenty one", "twenty-one"),
        ("这是南非的国旗", "南非"),
        ("南非总统", "总统"),
        ("张三一共", "张三"),
        ("はい、そうです", "はい"),
        ("I choose A because of the roof.", "A"),
        ("It is made in the U.S.A.", "U.S.A."),
        ("It is in C++.", "C++"),
        ("It weighs 5kg.", "5 kg"),
        ("The total is 43.50 USD.", "USD"),
        ("屋顶是红色的。", "红色"),
        ("是的，有一只猫。", "是"),
        ("不是。", "不是"),
        ("答案是B。", "B"),
        ("这是iPhone手机", "iPhone"),
        ("共有十三个", "十三"),
        ("これは東京タワーです", "タワー"),
        ("屋根は赤です", "赤"),
        ("ﾊﾟﾝです", "パン"),
        ("หลังคาสีแดงครับ", "แดง"),
        ("ราคา๔๓บาท", "43"),
        ("수도는 서울입니다.", "서울"),
        ("고양이가 있어요", "고양이"),
        ("서울에서는", "서울"),
        ("정답은 B입니다", "B"),
        ("사과 3개", "3"),
        ("छत लाल है", "लाल"),
        (DOCTAGS, "hello world"),
        (DOCTAGS, "<loc_44><loc_31>"),
        (DOCTAGS, DOCTAGS),
        ("<fcel>Total<fcel>43.50<nl>", "Total 43.5"),
        ("<fcel>2<fcel>450<nl>", "450"),
        ("It is at <|box_start|>(1,2),(30,40)<|box_end|>.", "<|box_start|>(1,2),(30,40)<|box_end|>"),
        ("Write to <ann@example.org>", "ann@example.org"),
        ("3 < 4 and 5 > 2", "5"),
        ("|a|b|\n|---|---|\n|1|2|", "| a | b |\n|---|---|\n| 1 | 2 |"),
    ],
)
def test_a_whole_word_is_found(answer, accepted):
    assert contains(answer, [accepted]) == 1


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ("I do not know.", "no"),
        ("Invoice No. 7 is paid.", "no"),
        ("Her eyes", "yes"),
        ("a bird", "B"),
        ("B, because it is a dog.", "A"),
        ("A dog is shown, so B.", "A"),
        ("B. There is a $5 fee", "A"),
        ('It is a "cat". Answer: B', "A"),
        ('Answer: B. "A dog"', "A"),
        ("B. A Labrador", "A"),
        ("- A dog\n- A cat", "A"),
        ("N/A", "A"),
        ("A+", "A"),
        ("B-", "B"),
        ("<think>Is it 5?</think> It is 7.", "5"),
        ("It is in C++", "C"),
        ("There is no doubt: yes.", "no"),
        ("Yes, there is a no-parking sign.", "no"),
        ("two hundred", "two"),
        ("twenty one", "one"),
        ("不，这是狗", "是"),
        ("答案是否", "是"),
        ("これはいぬです", "はい"),
        ("十三个", "三个"),
        ("第三十", "第三"),
        ("I can't.", "can"),
        ("I can’t.", "t"),
        ("I'd say B.", "D"),
        ("an e-mail", "E"),
        ("at 9 a.m.", "A"),
        ("in 3D", "D"),
        ("size A4", "A"),
        ("size A4", "4"),
        ("non-smoking", "smoking"),
        ("twenty-one", "one"),
        ("un cafe\u0301", "cafe"),
        ("Это нетрудно", "нет"),
        ("लाली", "लाल"),
        ("कमी", "कम"),
        ("不是。", "是"),
        ("没有猫", "有"),
        ("共有十三个", "三"),
        ("这是iPhone手机", "phone"),
        ("共143元", "43"),
        ("パンダです", "パン"),
        ("コピーです", "コピ"),
        ("ไม่ใช่", "ใช่"),
        ("ไม้", "ไม"),
        ("แมว", "มว"),
        ("มา", "ม"),
        ("네모입니다", "네"),
        ("사과", "사"),
        (DOCTAGS, "44"),
        (DOCTAGS, "text"),
        (DOCTAGS, "<loc_4>"),
        ("Hello world", "<text>Hello world</text>"),
        ("<|box_start|>1<|box_end|>", "box_start"),
        ("<｜end▁of▁page｜>", "page"),
        ('<td colspan="2">x</td>', "2"),
        ("\U00011f55", "4"),
        ("anything", "\u200e"),
    ],
)
def test_a_part_of_a_word_is_not_found(answer, accepted):
    assert contains(answer, [accepted]) == 0


@pytest.mark.parametrize("metric", [name for name in NAMES if name not in ("choice", "json")])
def test_markup_does_not_count_against_an_accepted_answer_without_any(metric):
    score = choose_metric(metric).score

    assert score("<text><loc_7>43.50</text><loc_44>", ["43.50"]) == 1
    assert score("<text><loc_44></text>", ["44"]) == 0


@given(st.text("ab AB015.,-'()$%e<>|_\n不是서울ー่²½", min_size=1, max_size=12) | st.text(min_size=1))
def test_any_text_holds_itself(text):
    text = f"{text} x".strip()

    assert contains(text, [text]) == 1
