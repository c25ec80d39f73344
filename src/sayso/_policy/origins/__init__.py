"""[[origin]] rules: an argument's values must have come from the user, or from certain tools.

What a session has seen is kept as *facts*. A fact has a key, which stands for a value, and says in which
tool's result and under which field the value was. A call is judged by looking up the keys of its own values,
so the cost doesn't grow with the session, and a store needs only digests of the keys.

table.py    a compiled [[origin]] table
text.py     words, letter case, and the addresses in a joined string
links.py    the web addresses in a text
facts.py    keys, and the facts in the user's words
results.py  the facts in a tool's result
judge.py    the values of a call, the doubts about them, and the decision
lint.py     warnings of origins that name the wrong arguments
"""
