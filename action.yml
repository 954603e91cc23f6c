name: steady-ecs
description: Release, promote or roll back Amazon ECS services, and verify that they run.

inputs:
  command:
    description: deploy, continue, rollback or promote.
    default: deploy
  cluster:
    description: The cluster's name or ARN.
    required: true
  service:
    description: One service on each line.
  application:
    description: Instead of `service`, all services of an application.
  tag:
    description: To deploy in each container that the pipeline owns.
  image:
    description: One CONTAINER=REFERENCE on each line.
  env:
    description: One CONTAINER:NAME=VALUE on each line.
  before:
    description: A migration to run first, in a task.
  verify:
    description: A command to run on the runner once all services serve or are paused. If it fails, they go back.
  stable-for:
    description: Seconds to go on watching for a crash.
  sequence:
    description: The build's number. A lower one never replaces a higher one.
  note:
    description: Kept on the revision.
  to:
    description: For rollback, the tag or revision to return to. For continue, the one that was approved.
  from:
    description: For rollback, go back only where this tag or revision still runs.
  from-cluster:
    description: For promote, where the release runs.
  timeout:
    description: Seconds until the rollout is rolled back.
  dry-run:
    description: Set to true to check and show the change, and write nothing.
    default: "false"
  arguments:
    description: Any other options of the command, split as a shell would. No shell runs them.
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
        if [ ! -x "$RUNNER_TEMP/steady-ecs/bin/steady-ecs" ]; then
          "$PYTHON" -m venv "$RUNNER_TEMP/steady-ecs"
          "$RUNNER_TEMP/steady-ecs/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH/cli"
        fi

    - name: Release
      id: release
      shell: bash
      # Inputs reach the script as data, never as text in a shell command.
      env:
        STEADY_ECS_ACTION_INPUTS: ${{ toJSON(inputs) }}
      # With exec, the command gets the signal of a cancelled job.
      run: exec "$RUNNER_TEMP/steady-ecs/bin/python" "$GITHUB_ACTION_PATH/action/release.py"
