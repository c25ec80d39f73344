"""The order of the controls, and the loop and transactions that take a call through them."""
