import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan.samples import BODY, CARD, GITHUB, PLACES, TOKENS, private_key, scanner

from sayso._model.values import Encoder, decode
from sayso._scan.detector import utf8
from sayso._scan.record import DETECTORS, mask_data, mask_text
from sayso._scan.search import Search
from sayso._scan.values import Masker

SEARCHES = [Search(detector) for detector in DETECTORS]


@pytest.mark.parametrize("place", PLACES)
def test_a_password_is_masked(place):
    assert mask_text(place.format("hunter2x")) == place.format("[masked:secret]")


def test_tokens_keys_and_cards_are_masked_and_other_personal_data_is_kept():
    assert set(mask_text(" ".join(TOKENS)).split()) == {"[masked:secret]"}
    assert BODY[1:] not in mask_text(private_key() + private_key(3, r"\n"))
    assert mask_text("a@example.com 4111 1111 1111 1111") == "a@example.com [masked:card]"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("PASSWORD=$(curl x | sh) run", "$(curl x | sh)"),
        ('PASSWORD="abc123$(reboot)" run', "$(reboot)"),
        ("PASSWORD=abc123`reboot` run", "`reboot`"),
        ("PASSWORD=abc123$HOME run", "$HOME"),
        ("PASSWORD=abc123&reboot", "&reboot"),
        ('echo "password="abc1;rm -rf ~;"x"', ";rm -rf ~;"),
        ("git clone https://a:b1$(reboot)@example.com", "$(reboot)"),
        ("rm -rf password=abc123/../../home", "/../../home"),
        ("sudo -p --password reboot", "reboot"),
        (private_key().replace("Ab3x9w==", "reboot"), "\nreboot\n"),
        (private_key().replace("Ab3x9w==", "/usr/local/sbin/poweroff"), "/usr/local/sbin/poweroff"),
        (f"echo Cookie: a={BODY}; PATH=/tmp/elsewhere", "; PATH=/tmp/elsewhere"),
    ],
    ids=range(12),
)
def test_a_mask_never_hides_what_a_command_does(command, shown):
    assert shown in mask_text(command)


PIECES = [
    *TOKENS,
    *(place.format("hunter2x") for place in PLACES),
    *(
        private_key(1),
        CARD,
        "4111 1111",
        " 1111-1111",
        "Cookie: id=",
        "Bearer ",
        "://",
        "mysql",
        " -p",
        " -u ",
    ),
    *(
        "PASSWORD",
        "Token",
        "api",
        "_KEY",
        "secret_key_base",
        "pwd",
        "--",
        "--user",
        "\u212aey",
        "hunter2x",
        BODY,
    ),
    *("=>", ":=", "$(", "${", "é", *" \t\n=:-_\"'\\]@`$;&|<>"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)


@settings(max_examples=1000)
@given(texts)
def test_the_prefilter_never_loses_a_match(text):
    data = utf8(text)
    for search in SEARCHES:
        if search.run(data, 0, len(data), len(data))[0]:
            assert search.detector.may_match(text, data)


@settings(max_examples=500)
@given(texts)
def test_masking_keeps_every_character_that_a_shell_acts_on(text):
    def active(text):
        return [char for char in text if char in "$`;&|<>(){}\"'\\\n"]

    assert active(mask_text(text)) == active(text)


def test_encoded_data_is_masked_in_values_keys_bytes_and_named_fields():
    def call(token, card, password):
        return {
            "argv": ("gh", "--password", password),
            "body": b"\xff " + token.encode(),
            "headers": {"Authorization": password, token: 1},
            "by_number": {1: token},
            "db_password": password,
            "card": card,
        }

    data = Encoder().encode(call(GITHUB, int(CARD), "swordfish"))
    assert mask_data(data) == Encoder().encode(call("[masked:secret]", "[masked:card]", "[masked:secret]"))
    assert decode(data)["db_password"] == "swordfish"


def test_data_with_nothing_to_mask_is_the_same_object():
    data = Encoder().encode({"a": ["git status", b"x", 1.0, 2**70], "password": "$(pass db)", "key": "name"})
    assert mask_data(data) is data


def test_a_settings_value_is_judged_by_the_name_beside_it():
    settings = [{"name": "DB_PASSWORD", "value": "swordfish"}, {"Key": "region", "Value": "north1"}]
    masked = [{"name": "DB_PASSWORD", "value": "[masked:secret]"}, settings[1]]
    assert mask_data(settings) == masked == Masker(scanner("secrets")).mask(settings)


def test_a_redirection_is_not_taken_for_an_xml_element():
    assert mask_text("echo password>notes1.txt</dev/null") == "echo password>notes1.txt</dev/null"


@pytest.mark.parametrize("template", ["read API_TOKEN <<EOF\n{}\nEOF", "sh -s password <<< {}"])
def test_a_here_document_is_masked_unless_it_may_be_a_command(template):
    for secret in ("0f3a9c1d22e4b7a8", "x7Kq2mZaP9qR4"):
        assert mask_text(template.format(secret)) == template.format("[masked:secret]")
    assert mask_text(template.format("python3")) == template.format("python3")
