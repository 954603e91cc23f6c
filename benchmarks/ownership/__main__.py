"""Run the ownership cases in the sandbox, and print their tables for docs/benchmarks.md."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.ownership.account import Account
from benchmarks.ownership.cases import CASES, START, Case, Deploy
from benchmarks.ownership.contenders import CONTENDERS, CommandFailed, Contender
from benchmarks.ownership.verdicts import Verdict, judge
from steady_ecs_sandbox import Sandbox


def compete(contender: Contender, account: Account) -> list[Verdict]:
    """The verdicts of START and CASES. A failure before the last apply ends the comparison."""
    services = [account.declaration(case.name, case.before) for case in (START, *CASES)]
    flagged = contender.create(services)
    account.settle()
    created = account.history(START.name)
    contender.plan(services)
    contender.apply()
    account.settle()
    start = judge(START, account, created)
    if flagged:
        start.extras.append("bootstrap flag")

    _deploy(account, lambda case: case.deploys)
    contender.plan([account.declaration(case.name, case.after) for case in (START, *CASES)])
    _deploy(account, lambda case: case.late)
    histories = {case.name: account.history(case.name) for case in CASES}
    try:
        contender.apply()
    except CommandFailed as error:
        print(f"The last apply failed. What ECS holds is judged all the same.\n{error}", file=sys.stderr)
    account.settle()
    return [start, *(judge(case, account, histories[case.name]) for case in CASES)]


def _deploy(account: Account, deploys_of: Callable[[Case], Sequence[Deploy]]) -> None:
    def in_order(case: Case) -> None:
        for deploy in deploys_of(case):
            account.deploy(case.name, deploy)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(in_order, CASES))


def table(results: Mapping[str, Sequence[Verdict]]) -> str:
    columns = results.values()
    rows = [
        ["Case", *(f"`{name}`" for name in results)],
        ["---"] * (len(results) + 1),
        *([case.title, *map(str, row)] for case, *row in zip((START, *CASES), *columns, strict=True)),
        ["Right result", *(f"{sum(not it.faults for it in column)} of {len(column)}" for column in columns)],
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ownership", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=CONTENDERS,
        default=CONTENDERS,
        metavar="NAME",
        help="any of: %(choices)s",
    )
    names = parser.parse_args().only
    results = {}
    with Sandbox() as box:
        for name in names:
            print(f"Running {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="steady-ecs-") as directory:
                account = Account(box)
                try:
                    results[name] = compete(CONTENDERS[name](box, Path(directory)), account)
                except CommandFailed as error:
                    sys.exit(f"{name}: {error}")
            if box.blocked:
                sys.exit(f"{name} tried to reach beyond loopback: {', '.join(box.blocked)}")
    tofu = {name: verdicts for name, verdicts in results.items() if name.startswith("tofu")}
    pulumi = {name: verdicts for name, verdicts in results.items() if name not in tofu}
    print("\n\n".join(table(group) for group in (tofu, pulumi) if group))


if __name__ == "__main__":
    main()
