"""Changes services, for `pulumi up` and the command alike.

Theory of operation
-------------------
ECS has no compare-and-swap, its reads lag its writes, and others deploy to the same service. So a rollout never
trusts an old decision: it decides again after every wait, and checks around every write.

    read -> decide -> wait -> check -> prepare -> migrate -> stop or deploy -> set the count -> watch
      ^                 |                            |                |
      +-----------------+----------------------------+----------------+  somebody else deployed, or time passed

A caller gives a `Goal` for each service, which turns what is live into a `Plan` (`plan.py`). `up`, `deploy`,
`promote`, `continue`, `rollback`, `restart`, `scale`, `redeploy` and `status --watch` differ only in their goals.

All that is known of one service's rollout is a frozen `Attempt`. The table in `attempt.py` names its next action,
and an action returns a new attempt with the facts that it has added (`facts.py`). An action that has written never
raises, because the fact would be lost.

deciding.py    Reads, plans, waits for other deployments and makes every check that can refuse. Nothing is written.
prepare.py     Keep-tags and the new revision. No task is touched.
migration.py   The commands that must succeed first.
changing.py    The writes. Each goes through `writer.py`, which first confirms what the decision rested on, and
               afterwards looks for a release that it overwrote. That release is owed until it runs or is named.
watching.py    Waits for ECS (`watch.py`, `state.py`), and verifies the tasks.

`loop.py` takes one service or many through these actions. It checks all, registers all, runs the migrations, and
only then deploys. If deployments pause (`pauses.py`), none goes on until all have reached their pause, and a service
with no pause is deployed only then. After any proof it looks at every service a last time (`last_look.py`), and a
success stands only if what serves then still meets the goal. Going back is the same loop with another goal
(`going_back.py`). `conclusion.py` words the facts as a `Report`.

An error is raised only while nothing has been done. From the first migration or write on, every ending is a report
that says what was done and what serves.

A count never rises from 0 together with a new revision, because ECS would start tasks of the old one too. The
revision is deployed at 0 first. ECS then calls it successful though nothing has run, so only tasks that are seen
serving prove it (`first_start.py`).
"""
