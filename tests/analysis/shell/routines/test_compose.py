import hashlib
import json

import pytest


def service(text):
    return f"services:\n  web: {{image: a, {text}}}\n"


@pytest.mark.parametrize(
    "text",
    [
        service("privileged: false, ports: ['80:80'], cap_add: [NET_BIND_SERVICE], x-note: a"),
        service("volumes: [/cache, 'db:/db', './src:/src:ro', '${PWD}/a:/a', '${DATA_DIR:-./data}:/data']"),
        service("volumes: [{type: bind, source: ./src, target: /a}, {type: volume, source: db, target: /b}]"),
        service("env_file: [.env, {path: src/a.env, required: false}], network_mode: 'service:db'"),
        service("ports: !override ['80:80'], environment: !reset {}, restart: no"),
        service("build: {context: src, dockerfile: ../Dockerfile}") + "volumes: {db: , other: {name: b}}",
        "x-base: &base {image: a}\nservices: {web: {<<: *base}}",
        "\ufeffservices:\r\n\r\n  web:\r\n    image: a\r\n",
    ],
)
def test_plain_services_may_start(ordinary, project, text):
    (project / "compose.yaml").write_bytes(text.encode())
    decision = ordinary("docker compose up")
    assert decision.effect == "allow", decision.reason


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (service("privileged: true"), "privileged"),
        (service("privileged: '${P:-false}'"), "privileged"),
        ("x-a: &a {privileged: yes}\nservices: {web: {<<: *a}}", "privileged"),
        (service("post_start: [{command: a, privileged: true}]"), "privileged"),
        (service("cap_add: [SYS_ADMIN]"), "cap_add"),
        (service("devices: [/dev/sda]"), "devices"),
        (service("pid: host"), "pid"),
        (service("network_mode: host"), "network_mode"),
        (service("security_opt: ['seccomp:unconfined']"), "security_opt"),
        (service("volumes_from: ['container:other']"), "volumes_from"),
        (service("use_api_socket: true"), "use_api_socket"),
        (service("provider: {type: a}"), "provider"),
        (service("a_future_key: 1"), "a_future_key"),
        (service("volumes: ['/var/run/docker.sock:/s']"), "outside"),
        (service("volumes: ['~/.ssh:/s:ro']"), "outside"),
        (service("volumes: ['..:/s']"), "outside"),
        (service("volumes: ['./links/old:/s']"), "outside"),
        (service("volumes: ['C:\\data:/s']"), "outside"),
        (service("volumes: [{type: bind, source: /, target: /s}]"), "outside"),
        (service("volumes: ['${HOME}:/s']"), "run time"),
        (service("volumes: ['${TOKEN:-./data}:/s']"), "run time"),
        (service("env_file: ../app-old/.env"), "outside"),
        (service("build: ../app-old"), "outside"),
        (service("build: 'git@example.com:a.git'"), "outside"),
        (service("build: {ssh: [default]}"), "ssh"),
        (service("build: {network: host}"), "network"),
        ("volumes: {a: {driver_opts: {type: none, o: bind, device: /etc}}}", "outside"),
        ("volumes: {a: {external: true}}", "external"),
        ("secrets: {a: {file: ~/.aws/credentials}}", "outside"),
        ("networks: {a: {name: host, external: true}}", "host's network"),
        ("include: [src/more.yaml]", "privileged"),
        ("include: [{path: src/more.yaml, project_directory: /}]", "run time"),
        (service("extends: {file: src/more.yaml, service: web}"), "privileged"),
        ("services: {}\n---\n" + service("privileged: true"), "not one YAML document"),
        ("services: [", "not one YAML document"),
        ("services:\n\tweb: {}", "(line 2)"),
        ("services: [a]", "layout"),
        (
            "x-0: &a0 a\n"
            + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
            + "name: *a60",
            "values",
        ),
        ("name: &a [*a]", "values"),
        ("#" * 300_000, "limit"),
        (
            f"x-a: &a {{volumes: {['/a'] * 200}}}\nservices:" + "".join(f"\n  s{n}: *a" for n in range(200)),
            "values",
        ),
    ],
    ids=lambda value: value[-40:],
)
def test_a_service_with_more_reach_asks(ordinary, project, text, why):
    (project / "src/more.yaml").write_text(service("privileged: true"))
    (project / "compose.yaml").write_text(text)
    decision = ordinary("docker compose up")
    assert decision.effect == "ask" and why in decision.reason


@pytest.mark.parametrize(
    ("name", "text"),
    [("compose.override.yml", service("privileged: true")), (".env", "COMPOSE_FILE=other.yaml")],
)
def test_the_files_that_compose_finds_by_itself_count(ordinary, project, name, text):
    (project / name).write_text(text)
    assert ordinary("docker compose up").effect == "ask"


@pytest.mark.parametrize(("engine", "effect"), [("ssh://example.com", "ask"), ("unix:///a.sock", "allow")])
def test_only_this_machines_engine_is_used(ordinary, home, monkeypatch, engine, effect):
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", engine)
        assert ordinary("docker compose up").effect == effect
    folder = home / ".docker/contexts/meta" / hashlib.sha256(b"work").hexdigest()
    folder.mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": engine}}}))
    (home / ".docker/config.json").write_text('{"currentContext": "work"}')
    assert ordinary("docker compose up").effect == effect


def test_large_plain_files_are_read_once_and_in_one_pass(ordinary, project):
    (project / "empty.yaml").write_text(service("privileged: FALSE"))
    (project / "compose.yaml").write_text(f"include: {['empty.yaml'] * 200}")
    (project / ".env").write_text("\n" * 250_000)
    (project / "requirements.txt").write_text("\n" * 1_000_000)
    assert (
        ordinary("docker compose up").effect == ordinary("pip install -r requirements.txt").effect == "allow"
    )
