name: Release with approval

on:
  workflow_dispatch:
    inputs:
      tag:
        description: The image's tag
        required: true

permissions:
  id-token: write

jobs:
  # The new tasks start, and wait with no production traffic.
  start:
    runs-on: ubuntu-latest
    environment: production
    timeout-minutes: 55
    outputs:
      verdict: ${{ steps.deploy.outputs.verdict }}
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PIPELINE_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - id: deploy
        uses: OWNER/steady-ecs@COMMIT
        with:
          cluster: ${{ vars.ECS_CLUSTER }}
          application: ${{ vars.ECS_APPLICATION }}
          tag: ${{ inputs.tag }}

  # GitHub holds this job until a required reviewer of its environment approves it.
  approval:
    needs: start
    if: needs.start.outputs.verdict == 'paused'
    runs-on: ubuntu-latest
    environment: production-approval
    steps:
      - run: echo approved

  # Both commands name the tag, so neither touches a newer release.
  finish:
    needs: [start, approval]
    if: always() && needs.start.outputs.verdict == 'paused'
    runs-on: ubuntu-latest
    environment: production
    timeout-minutes: 55
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PIPELINE_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - if: needs.approval.result == 'success'
        uses: OWNER/steady-ecs@COMMIT
        with:
          command: continue
          cluster: ${{ vars.ECS_CLUSTER }}
          application: ${{ vars.ECS_APPLICATION }}
          to: ${{ inputs.tag }}
      - if: needs.approval.result != 'success'
        uses: OWNER/steady-ecs@COMMIT
        with:
          command: rollback
          cluster: ${{ vars.ECS_CLUSTER }}
          application: ${{ vars.ECS_APPLICATION }}
          from: ${{ inputs.tag }}
