"""What the adapters of agent frameworks share.

calls.py         a model's call of a tool: its scope, its pause, and an answer given in the framework
conversation.py  recognising the same call when a conversation is resumed
host_steps.py    doing so for a client that runs its tools itself
models.py        a call to the model itself, whole or streamed

The other files each serve the one framework that they are named after.
"""
