"""`sayso serve`: the console, the JSON API and the endpoint for HTTP hooks.

app.py      the route table
door.py     what every request passes: Host, Origin, the token, its size, forgery
access.py     the store as one token may see and change it; the only place that confines a tenant
upkeep.py   slow work, done in the background
pages/      one file a page, each with a template
api/        the JSON routes, and the OpenAPI file that is made from them
"""
