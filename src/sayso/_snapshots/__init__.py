"""Snapshots of a workspace, from which a session's changes are reviewed and undone.

Theory of operation
-------------------
Each workspace has an *archive*, a SQLite file in the store's folder. It holds the workspace as it was last
seen, the contents of its files, and a log of changes. Taking a snapshot compares the workspace with what
was last seen, and logs each path that differs, with its entry before and after. Branches are logged in
the same way.

A snapshot is taken before and after each call that can change the workspace, and the archive notes their
numbers. So a change belongs to the calls that were running when it was found. A change that no call
covers was made by someone else.

Whatever a snapshot leaves out is still listed in it, as a *skipped* entry. So a file that comes into view,
as when `.gitignore` is emptied, is never taken for a new one. An undo touches no skipped entry.

entry.py        what is known of one path, and what the snapshots cover
selection.py    which files are held, and which are skipped
scan.py         comparing the workspace with the archive
git.py          asking git for tracked files, branches and commits, without running the project's programs
tables.py       the SQL
archive.py      opening an archive, and taking a snapshot
attribution.py  which changes are a session's
restore.py      planning an undo, and carrying it out
retention.py    removing sessions' snapshots
"""
