"""Running the tool."""
