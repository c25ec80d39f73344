"""Getting a person's answer to `ask`.

Every route but a host's own prompt goes through a request in the store, which decides who may answer.
After a wait the call is judged again, and only its admission uses the approval up.

obtain.py      finding or making a call's request, and putting it to the approver
answers.py     the one way to wait for an answer, and the one way to record it
binding.py     what exactly an approval is for
standing.py    approvals that were given for more than one call
terminal.py    asking in the terminal
"""
