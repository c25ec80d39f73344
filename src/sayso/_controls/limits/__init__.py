"""Rates, quotas and budgets.

plan.py          which limits cover a call, and how much it claims of each
admission.py     reserving that, or else refusing, asking or waiting
budget.py, rate.py, subagents.py, unknown_cost.py    how each kind of limit is checked and drawn on
metering.py      measuring the tool, and settling the reservation; stream.py extends one as a stream grows
observed.py      charging for models that sayso doesn't call itself
unpriced.py      letting a coding agent say that its model has no price
intent.py        what a billable call buys
own_amounts.py   a limit with one holder's own amount and credit; operating.py sets those
standing.py      how much of each limit is used
"""
