"""Changes one service, for `pulumi up` and the command alike.

Theory of operation
-------------------

ECS has no compare-and-swap, its reads lag its writes, and others deploy to the same service. So a rollout never
trusts an old decision: it decides again whenever the service has changed, and checks around every write.

    read -> plan -> next_step -> check -> prepare -> migrate -> start -> finish
              ^                                                   |
              +-------------- someone else deployed --------------+

read       `read.py` makes a `Live`: the revision that the service last completed, and any that is on its way.
plan       The caller's `Planner` turns that into a `Plan`. `up`, `deploy` and `rollback` differ only here.
next_step  `plan.py` names the one thing to do. It is pure, and previews, dry runs and `status` ask it too.
check      Everything that can refuse (`prepare.py`, `preflight.py`). Nothing is written.
prepare    Keep-tags and the new revision. No task is touched.
migrate    The command that must succeed first, if there is one (`migration.py`).
start      The write. Every UpdateService goes through `writer.py`, which first confirms what the decision rested
           on, and afterwards looks for a release that it overwrote. That release is owed until it runs or is named.
finish     Watches (`watch.py`, `state.py`), verifies (`finish.py`), and on a failure diagnoses and goes back
           (`revert.py`).

`apply.py` takes one service through these phases, and `pipeline/together.py` takes several through each at once.

An error is raised only while nothing has been done. From the first migration or write on, every ending is an
`Outcome` that says what was done and what serves.

A count never rises from 0 together with a new revision, because ECS would start tasks of the old one too. The
revision is deployed at 0 first. ECS then calls it successful though nothing has run, so only tasks that are seen
serving prove it (`first_start.py`).
"""
