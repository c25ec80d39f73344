"""From a policy file to a decision. No store and no network.

Loading    load.py reads the chain of files, and schema.py and compiling.py turn it into plain data,
           which cache.py can keep. index.py files the rules so that a lookup ignores their number.
Deciding   subjects.py splits a call into what is judged: a tool, a command, a path, an address.
           rulebook.py finds the rules for each, ranking.py picks the winner, and judge.py joins the
           findings. policy.py is the front.
"""
