"""Routines: the ordinary work that the presets `branches`, `localhost`, `containers` and `packages` allow.

A command's kind says what it may do at worst, so `npm ci` and `npm install left-pad` are both installs. A
routine picks out the forms that are known to do no more than their everyday job. It takes two steps:

    forms.py     matches the command against NAME.toml, which lists every flag that the form may have
    handlers.py  names the function that then looks at the operands, the disk and the session

The second step runs only if a rule tests for that routine, and after the whole line has been analysed.
"""
