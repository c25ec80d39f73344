"""Replayable runs.

journal.py   holding a run, and which step each call is
serving.py   the stage: serve a step, run it, or refuse it as in doubt
copies.py    what is kept of an outcome, sealed if it holds a secret
exact.py     values and errors as data, and back; with classes.py
settling.py  a person's word on a step in doubt
"""
