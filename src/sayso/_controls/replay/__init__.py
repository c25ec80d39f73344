"""Replayable runs, in which a step that has finished is served from the record and never runs twice.

serving.py   the stage that serves a step, runs it, or refuses it as in doubt
identity.py  which step a call is, and that step's part in admission and settlement
copies.py    what is kept of a step's outcome; exact.py and classes.py turn values into data and back
settling.py  a person's verdict on a step in doubt
"""
