"""Content checks on a call's arguments and on what comes out of its tool.

`_controls/check_sets.py` chooses the checks that cover a call. The files here run them:

inspection.py  running them on one value, and noting what they find; finders.py runs users' functions
streams.py     running them on a stream
stages.py      their places in the pipeline
"""
