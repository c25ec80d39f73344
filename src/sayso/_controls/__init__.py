"""One module or package for each control. `_pipeline/order.py` puts them in order.

A control offers the pipeline plain coroutines of a `CallState`, stages that wrap the tool, or steps of
the transactions that admit and settle a call. It waits only through `state.io`.
"""
