"""The names of the files in a session's folder that both the pipeline and the launcher use."""

#: The endings of a ticket's name: one that waits, one that was taken, and a note that a command needs none.
WAITING, TAKEN, FREE = ".waiting", ".taken", ".free"
#: The file that says that a script with no ticket of its own was confined under another's.
BORROWED = "borrowed"


def name_of(command: str) -> str:
    """The start of the names of a command's tickets. It only narrows the search, so it may collide."""
    return f"{int.from_bytes(command.encode('utf-8', 'surrogatepass')) % 0xC96C5795D7870F3F:016x}"
