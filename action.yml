name: steady-ecs
description: Release, promote or roll back Amazon ECS services, and verify that they run.

# GitHub passes an input that is left out as an empty one, unless it has a default. The default "(not given)" tells
# the two apart, so that an expression which found nothing is refused. To make an input optional, write:
#   to: ${{ inputs.to || '(not given)' }}
inputs:
  command:
    description: deploy, continue, rollback or promote.
    default: deploy
  cluster:
    description: The cluster's name or ARN. Needed unless STEADY_ECS_CLUSTER is set.
    default: (not given)
  service:
    description: One service on each line.
    default: (not given)
  application:
    description: Instead of `service`, all services of an application.
    default: (not given)
  tag:
    description: To deploy in each container that the pipeline owns.
    default: (not given)
  image:
    description: One CONTAINER=REFERENCE on each line.
    default: (not given)
  env:
    description: One CONTAINER:NAME=VALUE on each line.
    default: (not given)
  before:
    description: A migration to run first, in a task.
    default: (not given)
  verify:
    description: A command to run on the runner once all services serve or are paused. If it fails, they go back.
    default: (not given)
  stable-for:
    description: Seconds to go on watching for a crash.
    default: (not given)
  sequence:
    description: The build's number. A lower one never replaces a higher one.
    default: (not given)
  note:
    description: Kept on the revision. It may be empty.
  to:
    description: For rollback, the tag or revision to return to. For continue, the one that was approved.
    default: (not given)
  from:
    description: For rollback, go back only where this tag or revision still runs.
    default: (not given)
  from-cluster:
    description: For promote, where the release runs.
    default: (not given)
  timeout:
    description: Seconds until the rollout is rolled back.
    default: (not given)
  dry-run:
    description: Set to true to check and show the change, and write nothing.
    default: "false"
  arguments:
    description: Any other options of the command, split as a shell would. No shell runs them.
    default: (not given)
  python:
    description: Python 3.11 or newer, to install the command with.
    default: python3

outputs:
  verdict:
    description: Such as succeeded, unchanged, paused, rolled-back, superseded, refused or dry-run.
    value: ${{ steps.release.outputs.verdict }}
  exit-code:
    description: The command's exit code.
    value: ${{ steps.release.outputs.exit-code }}
  result:
    description: The command's JSON document, on one line.
    value: ${{ steps.release.outputs.result }}

runs:
  using: composite
  steps:
    - name: Install the command
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        # The installation gets neither the AWS credentials nor the token with which a job can ask for them.
        unset "${!AWS_@}" "${!ACTIONS_ID_TOKEN_@}"
        venv="$RUNNER_TEMP/steady-ecs"
        if [ ! -x "$venv/bin/steady-ecs" ]; then
          if ! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: python: the action needs Python 3.11 or newer. Name one in this input, or run actions/setup-python first." >&2
            exit 2
          fi
          "$PYTHON" -m venv "$venv"
          # The lock file also holds what builds the command, so the second step downloads nothing.
          "$venv/bin/python" -m pip install --quiet --require-hashes --only-binary :all: \
            --requirement "$GITHUB_ACTION_PATH/action/requirements.txt"
          "$venv/bin/python" -m pip install --quiet --no-index --no-deps --no-build-isolation "$GITHUB_ACTION_PATH/cli"
        fi

    - name: Release
      id: release
      shell: bash
      # Inputs reach the script as data, never as text in a shell command.
      env:
        STEADY_ECS_ACTION_INPUTS: ${{ toJSON(inputs) }}
      # With exec, the command gets the signal of a cancelled job.
      run: exec "$RUNNER_TEMP/steady-ecs/bin/python" "$GITHUB_ACTION_PATH/action/release.py"
