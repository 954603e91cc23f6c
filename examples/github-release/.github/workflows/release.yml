name: Release

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      note:
        description: Kept on the revision

permissions:
  contents: read
  id-token: write

# One release at a time. Cancelling a job would not stop its rollout.
# Of the runs that wait, GitHub keeps only the newest.
concurrency:
  group: release-production
  cancel-in-progress: false

jobs:
  release:
    runs-on: ubuntu-latest
    environment: production # The role trusts only jobs in this environment.
    timeout-minutes: 55
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.PIPELINE_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      - name: Build and push
        id: build
        env:
          REPOSITORY: ${{ vars.ECR_REPOSITORY_URL }}
        run: |
          # Tags are immutable, so each attempt gets its own.
          tag="${GITHUB_SHA::12}-$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT"
          aws ecr get-login-password | docker login --username AWS --password-stdin "${REPOSITORY%%/*}"
          docker build --tag "$REPOSITORY:$tag" .
          docker push "$REPOSITORY:$tag"
          echo "tag=$tag" >> "$GITHUB_OUTPUT"

      # Name your copy of steady-ecs and a commit of it. A failed release is rolled back by the action itself.
      - name: Deploy
        uses: OWNER/steady-ecs@COMMIT
        with:
          cluster: ${{ vars.ECS_CLUSTER }}
          application: ${{ vars.ECS_APPLICATION }}
          tag: ${{ steps.build.outputs.tag }}
          env: app:GIT_HASH=${{ github.sha }}
          sequence: ${{ github.run_number }}
          note: ${{ inputs.note || format('run {0}', github.run_id) }}
