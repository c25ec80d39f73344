"""The store: everything that sayso keeps in SQLite or PostgreSQL, and all of the SQL.

Each feature has a module here, and its tables are defined under `migrations/`. Most functions take a
transaction first, and are run through `Database.read` or `Database.write`. Start with `database.py` for
those two, and with `record.py` for the record and its hash chains.
"""
