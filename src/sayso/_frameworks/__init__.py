"""What the adapters of agent frameworks share.

calls.py   a model's call of a tool: its scope, its pause, and an answer given in the framework
models.py  a call to the model itself, whole or streamed
"""
