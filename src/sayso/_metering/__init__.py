"""Reading usage from providers, estimating it, and pricing it."""
