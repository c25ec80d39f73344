"""`sayso serve`: the console, the JSON API and the endpoint for HTTP hooks.

app.py             the route table
dispatch.py        takes each request through the checks to its route's handler
authentication.py  the checks: Host, Origin, the token, and forged forms
tenant_access.py   the store as one token may see and change it; the only place that confines a tenant
forms.py           what every form gets: it acts once, and its input is never lost
background.py      work that is too slow to do during a request
pages/             one file a page, each with a template
api/               the JSON routes, and the OpenAPI file that is made from them
"""
