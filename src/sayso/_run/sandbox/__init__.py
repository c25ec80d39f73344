"""Running a command where the operating system holds it to the policy.

1. The pipeline admits a call as confined, and the way in leaves a *ticket* for it (`tickets.py`).
2. The *launcher* (`launcher.py`) takes the command's place. It hands the ticket to the session's *supervisor*
   (`supervisor.py`), which it starts if there is none.
3. The supervisor has had bubblewrap make the namespaces that all the session's commands share: a network
   with only loopback, and process ids (`namespaces.py`). It stays outside them, as their proxy (`proxy.py`)
   and to forward ports (`ports.py`).
4. It looks at the disk (`survey.py`), and turns the policy's verdicts into mounts (`mounts.py`). Bubblewrap
   makes a *view* of those: a mount namespace, which later commands reuse while the mounts are the same.
5. The launcher joins the namespaces, gives up every capability, and runs the command.
6. A mount can't protect a file that doesn't exist yet. So afterwards the supervisor moves aside any new
   file that the policy wouldn't have let the agent write (`sweep.py`), and the launcher tells the model.

The launcher imports this file, so it must stay empty of imports.
"""
