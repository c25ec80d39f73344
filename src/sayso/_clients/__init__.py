"""`guard.client`: a provider's own SDK under the policy.

The guard sits in the SDK's HTTP client, below all of its methods. So helpers, tool runners, retries and
methods that a later version adds all pass through it, and each request is one call of the tool `model`.

sdks.py       copying each provider's client with a guarded HTTP client in it
http.py       the guarded HTTP client
endpoints.py  which requests are calls to a model, which are free, and which are refused
messages.py   the user's own words in a request
events.py     the events of a streamed reply
"""
