"""Coding agents' hooks. Each host's module has a `Host`, which reads its input and words its replies."""

HOSTS = {
    "claude-code": "claude_code",
    "codex": "codex",
    "gemini": "gemini",
}
