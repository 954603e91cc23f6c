name: Roll back

on:
  workflow_dispatch:
    inputs:
      from:
        description: The tag of the bad release
        required: true
      to:
        description: The tag to return to (empty for the last good release)
      note:
        description: Kept on the revision

permissions:
  id-token: write

# This workflow is in no concurrency group. In the releases' group it would wait for the very rollout that it
# should stop, and the next push would cancel it while it waits.
jobs:
  rollback:
    runs-on: ubuntu-latest
    environment: production # The role trusts only jobs in this environment.
    timeout-minutes: 55
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PIPELINE_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      # Services go back only if they still run `from`, so a second run changes nothing and a newer release stays.
      - name: Roll back
        id: rollback
        uses: OWNER/steady-ecs@COMMIT
        with:
          command: rollback
          cluster: ${{ vars.ECS_CLUSTER }}
          application: ${{ vars.ECS_APPLICATION }}
          from: ${{ inputs.from }}
          to: ${{ inputs.to || '(not given)' }}
          note: ${{ inputs.note }}

      # A mistyped tag changes nothing too, and must not look like a rollback.
      - name: Say that nothing changed
        if: steps.rollback.outputs.verdict == 'unchanged'
        run: echo "::warning::Nothing was rolled back. Compare the tag that you gave with what the summary says is running."
