"""Secrets: references in arguments, and keeping their values out of everything else.

sources.py        reading a listed secret's value, and putting one into the vault
resolving.py      replacing references by values, for the tools and hosts that may receive them
stage.py          giving the tool its values, and masking them in what comes out; with masking.py
fields.py         moving marked result fields into the vault; result_fields.py finds them in a return type
credentials.py    placeholders in HTTP headers
"""
