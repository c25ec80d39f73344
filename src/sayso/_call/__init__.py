"""One call: what was asked for, its phases, and how it waits."""
