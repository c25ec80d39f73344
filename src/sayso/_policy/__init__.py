"""From a policy file to a decision. Nothing here uses the store or the network.

Loading   load/ reads the file and those that it extends, checks them against schema.py, and returns a
          CompiledPolicy. tables/ compiles the further tables, such as [[limit]]. layers.py does so for
          the managed, user, project and local policies together, and trust.py keeps accepted copies.
Deciding  `Policy.decide` in policy.py is the only way to a decision. split.py splits the call into
          subjects, match/ finds the rules for each, precedence.py picks the rule that wins, and
          decide.py joins the findings.
Changing  prompt.py says what would stop a call from asking, editing.py adds such a rule to a file, and
          accepting.py takes on a project's changed files.

kinds.py lists the kinds of argument that are understood: commands, paths and addresses.
"""
