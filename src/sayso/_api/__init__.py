"""The public classes, such as `Guard`, `Store` and `Session`. `sayso/__init__.py` exports them."""
