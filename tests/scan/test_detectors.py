import json
import sysconfig
from pathlib import Path

import pytest
from scan.samples import BODY, CARD, PLACES, TOKENS, private_key, scanner

from sayso._scan.window import mask

ALL = scanner("pii", "secrets")


@pytest.mark.parametrize("token", TOKENS, ids=range(len(TOKENS)))
@pytest.mark.parametrize(
    "around", ["{}", "use {}.", '"{}"', r"line\n{}\n", "鍵は{}です", "a%3D{}&b", "\x1b[1;31m{}\x1b[m"]
)
def test_a_providers_token_is_masked_whole(token, around):
    assert mask(ALL, around.format(token)) == around.format("[masked:secret]")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("password", ["hunter2x", BODY, "c0rrect-h0rse.battery"])
def test_a_password_is_masked_and_its_place_is_kept(place, password):
    assert mask(ALL, place.format(password)) == place.format("[masked:secret]")


def test_a_quoted_password_is_masked_with_its_spaces_and_symbols():
    assert mask(ALL, 'password = "tr0ub4dor & 3;$"') == 'password = "[masked:secret]"'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", r"\n", "\n    ", "\n+", '\\n"\n  "', "\n    12\t"])
@pytest.mark.parametrize("kind", ["", "RSA ", "OPENSSH ", "ENCRYPTED "])
def test_a_private_key_is_masked_however_its_lines_are_laid_out(line_end, kind):
    assert mask(ALL, f"a {private_key(3, line_end, kind)} b") == "a [masked:secret] b"


def test_a_private_key_is_masked_when_cut_short_or_longer_than_the_hold_back():
    assert mask(ALL, private_key()[:140] + "…") == "[masked:secret]…"
    assert mask(ALL, private_key(200) + "\nnext") == "[masked:secret]\nnext"


PERSONAL = {
    "card": [CARD, "4111 1111 1111 1111", "5500-0055-5555-5559", "3782 822463 10005", "378282246310005"],
    "ssn": ["460-89-9847", "460 89 9847", "123-45-6789"],
    "iban": [
        "DE89370400440532013000",
        "GB82 WEST 1234 5698 7654 32",
        "no9386011117947",
        "BE68\u00a05390\u00a00754\u202f7034",
        "BE68 5390 0754 7034",
    ],
    "email": ["a@example.com", "o'neil+tag@mail.example.co.uk", "josé@exämple.de"],
    "phone": ["+14155552671", "+44 20 7946 0958", "(415) 555-2671", "555-123-4567", "+41 (0)96 471 07 95"],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind in PERSONAL for text in PERSONAL[kind]])
@pytest.mark.parametrize("around", ["{}", "it is {}.", "x,{},y", "to={} then", '["{}"]', "番号{}です"])
def test_personal_data_is_masked_by_kind(kind, text, around):
    assert mask(ALL, around.format(text)) == around.format(f"[masked:{kind}]")
    assert mask(scanner(kind), text) == f"[masked:{kind}]"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("my SSN is 460899847", "my SSN is [masked:ssn]"),
        ("Tel: 020 7946 0958", "Tel: [masked:phone]"),
        ("or 212 555 0123 now", "or [masked:phone] now"),
        ("4111\u00a01111\u00a01111\u202f1111\u00a0123", "[masked:card]\u00a0123"),
        ("4111.1111.1111.1111.", "[masked:card]."),
        (f"STRIPE_KEY={BODY}", "STRIPE_KEY=[masked:secret]"),
        ("postgres://app:secret@db/x", "postgres://app:[masked:secret]@db/x"),
        ("postgres://app:Zq7/Xk2+Lm9=@db/x", "postgres://app:[masked:secret]@db/x"),
        ("https://me:hunter2@host/a@b", "https://me:[masked:secret]@host/a@b"),
        (private_key(2, "\nkeys/a.pem:7:"), "[masked:secret]"),
        (private_key(2, "\nid_rsa:"), "[masked:secret]"),
        ("card 630427373398", "card [masked:card]"),
        ("4111 1111 1111 1111 123", "[masked:card] 123"),
        ("2024 4111 1111 1111 1111", "2024 [masked:card]"),
        (f"{CARD} {CARD}", "[masked:card] [masked:card]"),
    ],
)
def test_neighbouring_words_and_numbers_are_taken_into_account(text, masked):
    assert mask(ALL, text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111112",
        "the library identified by 'name'",
        "7 460 89 9847, 460 89 9847 12, 3 212 555 0123, 212 555 0123 4, 100 200 3000, 1.4111.1111.1111.1111",
        f"CACHE_KEY={BODY} GPG_KEY={BODY} PUBLIC_KEY={BODY} THEME_KEY='user_preferences_v2'",
        "password: str = None, token: str = default_token, <password>${env.PW}</password>",
        "- name: DB_PASSWORD\n  valueFrom: x\n- name: API_KEY\n  value: $(KEY)\nENV API_TOKEN $TOKEN",
        "the login and password fields; WITH PASSWORD '%s'; http://localhost:PORT/@vite/client",
        "1700000000004 and card 1700000000004",
        f"0.{CARD}",
        f'{{"order_id": {CARD}}}',
        f"{CARD}77ab",
        "000-12-3456 666-12-3456 900-12-3456 123-00-4567 123-45-0000",
        "460899847 2024-460-89-9847",
        "DE89370400440532013001 DE8937040044053201300",
        "git@github.com:a/b.git icon@2x.png left-pad@1.3.0 @property ssh://deploy@example.com",
        "2024-01-15 10:30:00 +0100 192.168.100.1000 +1234567 +12.3456789012 5403926876",
        "sk-learn-is-a-library-for-python task-0123456789abcdef0123456789",
        "connect(password=password, token=self.token, secret=get_secret())",
        "def login(password: str, api_key: Optional[str] = None)",
        "password = os.environ['PASSWORD']",
        "PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} API_KEY=<your key> SECRET=$(cat key)",
        '{"password": "Enter your password", "next_page_token": "CiAKGjBpNDd2Nmp2"}',
        '"registry-auth-token": "^5.0.1", "lifetime": 2592000000000000, "uuid": "be27b04e-84d1-b560-0000"',
        "withXSRFToken: defaultToConfig2, Password: b64Pwd,",
        "authorization = base64.decodebytes(header)",
        "max_tokens=4096 eos_token='</s>' PWD=/home/user",
        "mkdir -p build && docker run -u 1000:1000 -p 8080:80 image",
        "Give the --password option, or an Authorization: Bearer header.",
        "postgresql://user:password@localhost https://example.com:8080/a@b",
        "-----BEGIN PUBLIC KEY-----\n" + BODY,
        "base64,eyJ" + "2ZXJzaW9uIjoz" * 1000,
    ],
    ids=lambda text: text[:40],
)
def test_look_alikes_are_left_alone(text):
    assert mask(ALL, text) == text


def test_an_address_is_matched_whole_exactly_when_json_schemas_suite_calls_it_valid(shared_data):
    groups = json.loads((shared_data / "email" / "email.json").read_text())
    cases = [case for group in groups for case in group["tests"] if isinstance(case["data"], str)]
    found = {case["data"]: mask(scanner("email"), case["data"]) == "[masked:email]" for case in cases}
    assert found == {case["data"]: case["valid"] for case in cases}


#: Known misses: national numbers with no word for a telephone before them.
UNNAMED_NUMBERS = {"3660170548", "07700 063 966"}


@pytest.mark.parametrize(
    ("kind", "label"),
    [("card", "CREDIT_CARD"), ("iban", "IBAN_CODE"), ("ssn", "US_SSN"), ("phone", "PHONE_NUMBER")],
)
def test_presidios_labelled_sentences_are_masked_as_labelled(shared_data, kind, label):
    one = scanner(kind)
    for line in (shared_data / "pii" / "presidio_subset.jsonl").read_text().splitlines():
        row = json.loads(line)
        # The name of this stand-in would count as a word for a telephone.
        text = expected = row["text"].replace("[PHONE_NUMBER]", "[X]")
        for span in row["spans"]:
            if span["type"] == label and span["value"] not in UNNAMED_NUMBERS:
                expected = expected.replace(span["value"], f"[masked:{kind}]")
        assert mask(one, text) == expected


def test_pythons_own_source_raises_under_one_alarm_a_megabyte():
    library = Path(sysconfig.get_path("stdlib"))
    source = b"".join(path.read_bytes() for path in [*library.glob("*.py"), *library.glob("[a-h]*/*.py")])
    found = {}
    # It holds its authors' real addresses.
    mask(scanner("secrets", "card", "iban", "ssn", "phone"), source, found)
    assert sum(found.values()) < len(source) / 1e6
