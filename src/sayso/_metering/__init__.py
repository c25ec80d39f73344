"""Reading usage from providers, estimating it, and pricing it.

responses.py   a reply or a stream goes in, and its usage comes out
replies.py     where a reply or a stream's item has its usage, text and searches
shapes.py      where each provider's usage has its totals
catalog.py     all that is asked of genai-prices
prices.py      what a usage costs
estimates.py   what a request may come to
tally.py       what one run of a tool used
transcript.py  the usage in Claude Code's transcript
"""
