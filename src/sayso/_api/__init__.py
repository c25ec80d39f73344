"""The order of the controls, and the ways of driving a call through them."""
