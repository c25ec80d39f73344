"""Programs whose arguments need more than a table. An entry names its function as `special`."""
