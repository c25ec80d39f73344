"""One module a control. `_guard/pipeline.py` puts them in order.

A stage is `async def stage(flight, next)`, and waits only through `flight.io`. A step is
`def step(flight, tx)`, part of the admit or the settle transaction.
"""
