"""Values are masked whole in each kind of file, however the file is shown, and what isn't secret is kept."""

import base64
import json
import random
import shlex
import string

import pytest
from scan.samples import scanner

from sayso._scan.values import Masker
from sayso._scan.window import Window, mask

SECRETS = scanner("secrets")
ALNUM = string.ascii_letters + string.digits
WIDE = ALNUM + string.punctuation


def generated(chance, alphabet=WIDE, size=20):
    return "".join(chance.choices(alphabet, k=size))


def leaks(secret, masked):
    return any(secret[start : start + 6] in masked for start in range(len(secret) - 5))


def numbered(text, margin):
    return "".join(margin.format(number) + line for number, line in enumerate(text.splitlines(True), 8))


def escaped(text):
    return json.dumps(text)[1:-1]


#: Each form's text, and how a password is spelt in it.
FORMS = {
    "env": ("HOST=db\nDB_PASSWORD={}\nPORT=5432\n", str),
    "env token": ("export API_TOKEN={}  # rotated\nPORT=5432\n", str),
    "env quoted": ('DB_PASSWORD="{}"\nPORT=5432\n', escaped),
    "env quoted, unescaped": ("DB_PASSWORD='{}'\nPORT=5432\n", str),
    "shell": ("export DB_PASSWORD={}\nPORT=5432\n", shlex.quote),
    "compose": ("environment:\n  - DB_PASSWORD={}\n  - PORT=5432\n", str),
    "ini": ("[db]\npassword = {}\nport = 5432\n", str),
    "properties": ("spring.datasource.password={}\nport=5432\n", str),
    "yaml": ("smtp:\n  password: {}\n  port: 5432\n", str),
    "yaml quoted": ("smtp:\n  password: '{}'\n  port: 5432\n", lambda text: text.replace("'", "''")),
    "yaml block": ("password: |\n  {}\nport: 5432\n", str),
    "yaml entry": ("- name: DB_PASSWORD\n  value: {}\n- name: PORT\n  value: 5432\n", str),
    "json": ('{{\n  "password": "{}",\n  "port": 5432\n}}\n', escaped),
    "minified json": ('{{"password":"{}","port":5432}}', escaped),
    "python": ("connect(password={}, port=5432)\n", repr),
    "php": ("define('DB_PASSWORD', {});\ndefine('PORT', 5432);\n", repr),
}
VIEWS = {
    "plain": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cat -n": lambda text: numbered(text, "{:6}\t"),
    "arrows": lambda text: numbered(text, "{:6}→"),
    "grep": lambda text: numbered(text, "deploy/app.conf:{}:"),
    "grep context": lambda text: numbered(text, "deploy/app.conf-{}-"),
    "added": lambda text: numbered(text, "+"),
    "removed": lambda text: numbered(text, "-"),
    "json string": lambda text: json.dumps({"content": text, "size": 1}),
}


def leak_rate(form, views, count, alphabet=WIDE, size=20):
    """The share of passwords of which six characters in a row get out, and of texts that lose their port."""
    template, spell = FORMS[form]
    chance, leaked, lost = random.Random(form), 0, 0
    for number in range(count):
        view, spelt = views[number % len(views)], spell(generated(chance, alphabet, size))
        masked = mask(SECRETS, VIEWS[view](template.format(spelt)))
        leaked += leaks(escaped(spelt) if view == "json string" else spelt, masked)
        lost += "5432" not in masked
    return leaked / count, lost / count


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("views", [["plain"], list(VIEWS)[1:]], ids=["plain", "shown"])
def test_under_one_generated_password_in_a_hundred_leaks(form, views):
    leaked, lost = leak_rate(form, views, 1000)
    assert leaked < 0.01
    assert lost < 0.01


@pytest.mark.parametrize("form", ["env", "ini", "yaml", "json"])
@pytest.mark.parametrize(("alphabet", "size"), [(ALNUM + "!@#$%^&*", 16), (WIDE, 16), (WIDE, 64)])
def test_other_generators_fare_as_well(form, alphabet, size):
    assert leak_rate(form, list(VIEWS), 500, alphabet, size)[0] < 0.01


def filled(template, chance):
    fills = {
        "{password}": generated(chance),
        "{word}": generated(chance, ALNUM, 14),
        "{hex}": chance.randbytes(16).hex(),
        "{base64}": base64.b64encode(chance.randbytes(36)).decode(),
    }
    secrets = [fill for hole, fill in fills.items() if hole in template]
    for hole, fill in fills.items():
        template = template.replace(hole, fill)
    return template, secrets


def test_the_shared_cases(shared_data):
    chance = random.Random(1)
    for line in (shared_data / "masking-cases.jsonl").read_text().splitlines():
        for _ in range(20):
            text, secrets = filled(json.loads(line)["text"], chance)
            masked = mask(SECRETS, text)
            assert not any(leaks(secret, masked) for secret in secrets), text
            assert secrets or masked == text


SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\n  labels:\n    app: shop\ntype: Opaque\n"
HIDDEN = [
    SECRET + "data:\n  signing: {base64}\n  # rotated\n  other.bin: {base64}\n",
    SECRET + "stringData:\n  signing: {word}\n  other: '{hex}'\n",
    "apiVersion: v1\ndata:\n  a: {base64}\n  b: {base64}\nkind: Secret\nmetadata:\n  name: shop\n",
    '{\n  "apiVersion": "v1",\n  "data": {\n    "a": "{base64}",\n    "b": "{base64}"\n  },'
    '\n  "kind": "Secret"\n}',
    '{"kind":"Secret","apiVersion":"v1","metadata":{"name":"shop"},"data":{"a":"{base64}"}}',
    '{"kind":"Secret","stringData":{"a":"{word}","b":"{hex}"}}',
    "user:\n  client-key-data: {base64}\n",
    "tls.key: {base64}\n",
    "define('DB_PASSWORD', '{word}');",
    "define( 'AUTH_KEY', '{hex}' );",
    'props.put("password", "{word}");',
    'os.getenv("DB_PASSWORD", "{word}")',
    'source.setPassword("{word}");',
    '#define WIFI_PASSWORD "{word}"',
    'char password[] = "{word}";',
    'var password string = "{word}"',
    "const password = `{hex}`;",
    'password = b"{word}"',
    'password = SecretStr("{word}")',
    'password = """{word}"""',
    'password <- "{word}"',
    "DB_PASSWORD ?= {hex}",
    "set -x DB_PASSWORD {hex}",
    "requirepass {hex}\n",
    "password: >-\n  {word}\n",
    "password:\n  {hex}\n",
    'variable "db_password" {\n  default = "{word}"\n}',
    '<entry key="password">{word}</entry>',
    "<key>Password</key> <string>{word}</string>",
    "db.internal:5432:shop:app:{word}\n",
    '{"auths":{"r.example":{"auth":"{base64}"}}}',
    "//registry.example/:_auth={base64}",
    "SYNC_PASSWORD={word}",
    "AZURE_STORAGE_KEY={hex}",
    "COSMOS_PRIMARY_KEY={base64}",
    "storage_key: {base64}",
    "AccountName=a;AccountKey={base64};EndpointSuffix=example",
    "https://demo.example/c/b?sv=2024-01-01&sp=r&sig={hex}",
    "https://demo.example/b?X-Amz-Expires=60&X-Amz-Signature={hex}",
    "https://demo.example/api/run?code={hex}",
    "page_access_token={hex}",
    SECRET + "data:\n  wrapped: |\n    {base64}\n    {base64}\n  next: {base64}\n",
    SECRET + "stringData:\n  file: |\n    some text\n    {word}\n  next: {hex}\n",
    "private_key: |\n  {base64}\n  {hex}\nport: 1\n",
    "password: |2 # rotated\n  {word}\n",
    "password: !!str {word}\n",
    "password: &shared {word}\n",
    "DB_PASSWORD_PROD={word}",
    "password2: {word}",
    '"SecretString": "{word}"',
    "Environment=DB_PASSWORD={password}\n",
    "define('SECURE_AUTH_SALT', '{base64}');",
    'System.setProperty("db.password", "{word}");',
    'process.env.DB_PASSWORD || "{word}"',
    'password = (\n    "{word}"\n)',
    'auth=("admin", "{word}")',
    'ConvertTo-SecureString "{word}" -AsPlainText',
    'ALTER USER a IDENTIFIED BY "{word}";',
    "<password><![CDATA[{word}]]></password>",
    "user ann\npassword {word}\n",
    "bindpw {word}\n",
    "DB_PASSWORD=$(cat <<'EOF'\n{word}\nEOF\n)\n",
    "read -r API_TOKEN <<-END\n\t{hex}\nEND\n",
    "docker login -u ann --password-stdin <<EOF\n{word}\nEOF\n",
    "password = <<~EOT\n  {word}\nEOT\n",
    "gh auth login --with-token <<< {hex}\n",
    "read DB_PASSWORD <<< '{word}'\n",
    "cat > .env <<EOF\nDB_PASSWORD={password}\nEOF\n",
    '"primaryKey": "{base64}"',
]


@pytest.mark.parametrize("template", HIDDEN)
def test_a_secret_in_another_syntax_is_masked_however_it_is_shown(template):
    chance = random.Random(template)
    for view in [*VIEWS.values()] * 3:
        text, secrets = filled(template, chance)
        masked = mask(SECRETS, view(text))
        assert not any(leaks(secret, masked) for secret in secrets), masked


@pytest.mark.parametrize(
    "template",
    [
        "DB_PASSWORD={}\n",
        "password = {} ; old\n",
        "password: {} # old\n",
        'password: "{}"',
        "Uid=a;Pwd={};Port=1",
    ],
)
@pytest.mark.parametrize(
    "password",
    ["P@ssw0rd!2024", "Summer(2024", "$3cret<Pa55>x", "a1|b2,c3]d4{e5", "Grüße#2024x", "9-q6ixVw.*W7"],
)
def test_a_password_that_a_person_chose_is_masked_to_its_end(template, password):
    assert mask(SECRETS, template.format(password)) == template.format("[masked:secret]")


@pytest.mark.parametrize(
    ("template", "password"),
    [
        ("password: {} # old\n", "Tr0ub4dor & 3 more"),
        ("GPG_PASSPHRASE={}\n", "correct horse battery"),
        ('password = "{}"', "correct horse battery staple"),
        ('password = "{}"', "Swordfish"),
        ("read DB_PASSWORD <<EOF\n{}\nEOF\n", "2024Summer!"),
        ("PGPASSWORD={} psql -h db", "x7(Kq;2]mZ"),
        ("postgres://app:{}@db/x", "x7/Kq#2@mZ?a<9B"),
        ('{{"env": "DB_PASSWORD={}", "a": 1}}', "x7(Kq;2]mZ"),
    ],
)
def test_a_mask_covers_the_value_and_no_more(template, password):
    assert mask(SECRETS, template.format(password)) == template.format("[masked:secret]")


KEPT = [
    *(
        f'"password": "{label}",'
        for label in ("Contraseña", "Mot de passe", "Passwort", "Пароль", "パスワード")
    ),
    '"forgot_password": "Forgot your password?",',
    '"confirm_password": "Confirmar contraseña",',
    '"invalid_password": "Must have 8 characters.",',
    "password: Contraseña",
    '"hidePassword": "Ocultar",',
    '"api_key": "API-Schlüssel",',
    'password: "min:8"',
    'password: "^(?=.*[A-Z])(?=.*[0-9]).{8,}$"',
    'password: "@db.password@"',
    "password: process.env.PW!,",
    'authSecret: "registry-auth-v2"',
    '"pattern": "^arn:aws:secretsmanager:[0-9]{12}:secret:[a-zA-Z0-9/_+=.@-]+$",',
    "token = shareJWE(sharedJwe);",
    'generate_private_key("Ed25519")',
    "private_key: X509Certificate2;",
    "token_string = tokens2",
    "password: 'required|min:8'",
    "'password' => 'nullable|string|confirmed',",
    'existingSecret: "pg-creds-v2"',
    "imagePullSecret: registry-login-2024",
    "tlsSecret: shop-example-com",
    "secret: shop-tls-v2",
    "db_secret: arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop",
    "secret: Uint8Array;",
    "privateKey: Ed25519PrivateKey",
    "secret: Promise<Uint8Array>;",
    "password: Option<&str>,",
    "password = \"#{ENV['PW']}\"",
    "password: <%= ENV['PW'] %>",
    'password: "{{ vault_db_password }}"',
    "password: !Ref DbPassword",
    "read PASSWORD <<EOF\n$FROM_VAULT\nEOF\n",
    "read PASSWORD <<END1\nEND1\n",
    'docker login --password-stdin <<< "$REGISTRY_PW"',
    "secret << next_byte\n  counter+=1\n",
    "mask = token << SHIFT\nreturn mask\n",
    "DB_PASSWORD=${DB_PASSWORD:?}",
    'SECRET_KEY=os.environ["KEY"]',
    "password = args[1]",
    "password = $this->config['db'];",
    "token = tokens[i+1]",
    "if not password:\n    raise_error_404()\n",
    'fields = ("password", "address1")',
    'print("password: " + name + "!")',
    "https://graph.example/v1/users?$skiptoken=RFNwdAIAAQAAAD8",
    "https://graph.example/v1/users?$deltatoken=RFNwdAIAAQAAAD8",
    *(
        f'{{"{name}": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"}}'
        for name in ("scroll_token", "NextForwardToken", "resumeToken", "since_token", "pagetoken")
    ),
    "apiVersion: v1\ndata:\n  level: info\n  banner: aGVsbG8gd29ybGQ=\nkind: ConfigMap\n",
    '{"data": {"id": "VXNlcjoxMjM0NTY3OA=="}}',
    '{"token":null,"image":"' + "iVBORw0K" * 1000 + '"}',
]


@pytest.mark.parametrize("text", KEPT, ids=lambda text: text[:50])
def test_labels_names_code_and_cursors_are_kept_however_they_are_shown(text):
    for view in VIEWS.values():
        assert mask(SECRETS, view(text)) == view(text)


def test_fields_are_judged_as_text_is():
    kept = {"password": "Contraseña", "existingSecret": "pg-creds-v2", "scroll_token": "CiAKGjBpNDd2Nmp2"}
    assert Masker(SECRETS).mask(kept) is kept
    secret = {"kind": "Secret", "metadata": {"name": "shop"}, "data": {"signing": "c3dvcmRmaXNo"}}
    assert Masker(SECRETS).mask(secret) == {**secret, "data": {"signing": "[masked:secret]"}}


def test_a_stream_of_any_form_equals_the_whole_however_it_is_cut():
    chance = random.Random(2)
    texts = [template.format(spell(generated(chance))) for template, spell in FORMS.values()]
    for text in [*texts, *(filled(template, chance)[0] for template in HIDDEN), *KEPT[:-1]]:
        data = chance.choice(list(VIEWS.values()))(text).encode()
        for size in (1, 7):
            window = Window(SECRETS)
            pieces = [window.feed(data[start : start + size]) for start in range(0, len(data), size)]
            assert b"".join(pieces) + window.finish() == mask(SECRETS, data)


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("password: p@ss w0rd!", "p@ss w0rd!"),
        ("  password: Summer 2024!  # old", "Summer 2024!"),
        ("password = Summer 2024!", "Summer 2024!"),
        ("DB_PASSWORD=p@ss w0rd!", "p@ss w0rd!"),
        ("DB_PASSWORD=p@ssw0rd! python3", "p@ssw0rd!"),
    ],
)
def test_a_password_may_have_a_space(line, secret):
    masked = mask(scanner("secrets"), f"a: 1\n{line}\nb: 2\n")
    assert masked == f"a: 1\n{line.replace(secret, '[masked:secret]')}\nb: 2\n"
