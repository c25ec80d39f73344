"""Coding agents' hooks. Each host's module has a `Host`, which reads its input and words its replies."""

HOSTS = {
    "claude-code": "claude_code",
    "codex": "codex",
    "gemini": "gemini",
}
#: Seconds. Hosts keep their time-outs in timers that overflow after some weeks.
LONGEST_WAIT = 7 * 24 * 3600
