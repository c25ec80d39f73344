"""Made-up secrets and personal data. Tokens are joined at run time, so no file holds one."""

import base64

from sayso._scan.detectors import named
from sayso._scan.scanner import Scanner

BODY = "Zq7Xk2Lm9Pw4Rt6Yv8Bn3Cd5Fg1Hj0Ks"
HEX = "0f1e2d3c4b5a6978" * 2
GITHUB = "gh" + "p_" + BODY + "a1B2"
CARD = "4111" + "1111" * 3


def _segment(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


JWT = ".".join([_segment(b'{"alg":"HS256"}'), _segment(b'{"sub":"1234"}'), BODY])
TOKENS = [
    GITHUB,
    "github" + "_pat_" + BODY + "_" + BODY,
    "gl" + "pat-" + BODY[:20],
    "sk" + "-ant-api03-" + BODY + "-" + BODY,
    "sk" + "-proj-" + BODY,
    "sk" + "-" + HEX,
    "sk" + "_live_" + BODY,
    "AK" + "IA" + BODY[:16].upper(),
    "AI" + "za" + BODY + "abc",
    "ya" + "29." + BODY,
    "xo" + "xb-1234567890-1234567890-" + BODY,
    "hooks.slack" + ".com/services/T0000/B0000/" + BODY,
    "np" + "m_" + BODY + "abcd",
    "h" + "f_" + BODY + "ab",
    "py" + "pi-AgEIcHlwaS5vcmc" + BODY,
    "do" + "p_v1_" + HEX * 2,
    "S" + "G." + BODY[:22] + "." + BODY + "abcdefghijk",
    "hv" + "s." + BODY,
    "AGE-SECRET" + "-KEY-1" + BODY.upper() * 2,
    "123456789:" + "AA" + BODY + "a",
    JWT,
]


def private_key(lines=3, line_end="\n", kind="RSA "):
    label = kind + "PRIVATE" + " KEY-----"
    return line_end.join(["-----BEGIN " + label, *[BODY * 2] * lines, "Ab3x9w==", "-----END " + label])


#: Text with `{}` where a password stands.
PLACES = [
    "postgresql://app:{}@db.internal:5432/main",
    "redis://:{}@localhost",
    "curl -H 'Authorization: Bearer {}' localhost",
    "Authorization: Basic {}",
    'headers = {{"Authorization": "token {}"}}',
    "curl -H 'X-Api-Key: {}' localhost",
    "curl -u admin:{} localhost",
    "curl 'localhost/v1?api_key={}&page=2'",
    "mysql -u root -p{} shop",
    "sshpass -p {} ssh box",
    "docker login -u me -p {} registry",
    "redis-cli -a {} ping",
    "deploy --password {} --force",
    "deploy --api-key={} --force",
    "PGPASSWORD={} psql",
    "export AWS_SECRET_ACCESS_KEY={}",
    'export GITHUB_TOKEN="{}"',
    "DB_PASS={}\r\n",
    "password = '{}'",
    "  password: {}\n",
    '{{"clientSecret": "{}"}}',
    r"{{\"password\": \"{}\"}}",
    'config["api_key"] = "{}"',
    "Server=db;User Id=sa;Password={};Encrypt=true",
    "//registry/:_authToken={}",
    "aws_secret_access_key = {}",
    'password: str = "{}"',
    "const apiKey: string = '{}';",
    "<server><password>{}</password></server>",
    "CREATE USER app WITH PASSWORD '{}';",
    "ALTER USER app IDENTIFIED BY '{}';",
    "aws configure set aws_secret_access_key {}",
    "ENV DB_PASSWORD {}\n",
    "machine box login me password {}",
    "machine box\n  login me\n  password {}\n",
    "- name: DB_PASSWORD\n  value: {}\n",
    '{{"name": "API_KEY", "value": "{}"}}',
    '<add key="DbPassword" value="{}"/>',
]


def scanner(*names, **options):
    return Scanner([detector for name in names for detector in named(name)], **options)
