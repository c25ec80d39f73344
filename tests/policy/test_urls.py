import pytest


@pytest.mark.parametrize(
    ("pattern", "url", "allowed"),
    [
        ("*.python.org", "https://docs.python.org/3/", True),
        ("*.python.org", "HTTPS://Docs.Python.ORG.:8443", True),
        ("*.python.org", "https://user:pw@docs.python.org/a\\b", True),
        ("*.python.org", "https://python.org", False),
        ("*.python.org", "https://docs.python.org.example.com", False),
        ("*.python.org", "https://docs.python.org@example.com", False),
        ("*.python.org", "https://example.com\\@docs.python.org", False),
        ("*.python.org", "https://docs.python.org\\@example.com", False),
        ("*.python.org", "https://example.com/.python.org", False),
        ("*.python.org", "https://example.com#.python.org", False),
        ("*.python.org", "https://example.com?.python.org", False),
        ("*.python.org", "https://example.com%2f.python.org", False),
        ("*.python.org", "", False),
        ("localhost:3000", "http://localhost:3000/x", True),
        ("localhost:3000", "http://localhost:3001/x", False),
        ("https://example.com/docs", "https://example.com/docs/a?b", True),
        ("https://example.com/docs", "https://example.com/docs?b", True),
        ("https://example.com/docs", "https://example.com/docs-old", False),
        ("https://example.com/docs", "http://example.com/docs", False),
        ("https://example.com/docs", "https://example.com:8443/docs", False),
        ("https://example.com/docs/*", "https://example.com/docs/../admin", False),
        ("https://example.com/docs/*", "https://example.com/docs/%2e%2e/admin", False),
        ("https://example.com/docs/*", "https://example.com/docs/..%2fadmin", False),
        ("example.com/*/docs", "https://example.com/admin?/docs", False),
        ("bücher.example", "https://xn--bcher-kva.example", True),
    ],
)
def test_an_allow_needs_every_reading_of_an_address(project, pattern, url, allowed):
    project.load(f'default = "ask"\nallow = ["fetch({pattern})"]')
    assert project.fetch(url) == ("allow" if allowed else "ask")


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("example.com", "https://EXAMPLE.com./"),
        ("example.com", " https://exam\tple.com"),
        ("example.com", "https://example%2ecom"),
        ("example.com", "https://example\u3002com"),
        ("example.com", "https://example.com\\@other.test"),
        ("example.com", "example.com/x"),
        ("192.0.2.1", "http://3221225985/"),
        ("192.0.2.1", "http://0xc0.0.01001"),
        ("192.0.2.1", "http://[::ffff:192.0.2.1]/"),
        ("[2001:db8::1]", "http://[2001:0db8:0::1]:80/"),
        ("https://example.com/admin/*", "http://example.com:81//x/../%41dmin"),
    ],
)
def test_a_deny_needs_only_one(project, pattern, url):
    project.load(f'default = "allow"\ndeny = ["fetch({pattern})"]')
    assert project.fetch(url) == "deny"
    assert project.fetch("https://other.test") == "allow"


@pytest.mark.parametrize(
    "url", ["https:example.com", "https:/example.com", "https:///example.com", "http://a b", None]
)
def test_an_address_that_cannot_be_read_does_not_get_past_a_deny(project, url):
    project.load('default = "allow"\ndeny = ["fetch(example.com)"]')
    assert project.fetch(url) == "ask"


def test_fetch_rules_restrict_commands_and_never_allow_them(project):
    project.load('default = "ask"\nallow = ["shell(curl *)", "fetch(*)"]\ndeny = ["fetch(example.com)"]')
    commands = [
        "curl https://other.test",
        "curl https://example.com",
        "curl $(cat u)",
        "wget https://other.test",
    ]
    assert [project.shell(command) for command in commands] == ["allow", "deny", "ask", "ask"]


def test_a_file_address_is_a_read(project):
    project.load('allow = ["fetch"]\ndeny = ["read(*.pem)"]')
    assert (project.fetch("file:///srv/k%2epem"), project.fetch("file:///srv/a")) == ("deny", "allow")
