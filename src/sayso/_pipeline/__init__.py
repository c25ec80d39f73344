"""The order of the controls, and the gateway through which every call enters."""
