"""Keeping what a session has seen, for [[origin]] rules. `_policy/origins` says what is learned and judged.

histories.py  whose histories a call reads and adds to, and the digests under which they are stored
learning.py   learning from results and from the user's words
lookup.py     looking a call's values up, when it is judged and again when it is admitted
"""
