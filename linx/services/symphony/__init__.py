"""Symphony: the Secretary hands objectives to workers, down the one delivery path.

`symphony.py` gives the Secretary's Session four tools: dispatch, steer, resume and stop. A dispatch
stores an Issue with its Tasks, and adds it to the `IssueQueue` in `issue_queue.py`. The queue runs
one Issue at a time through `services.delivery.driver.drive_run`, as the loop does, and posts the
report in the Secretary's Thread.

What the Secretary is told, and how its Tasks are read, is in `linx.protocols.symphony`.
"""
