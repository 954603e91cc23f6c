description: Refuses Amazon ECS deployments that can hang, change unseen or lose their image.
runtime:
  name: python
  options:
    virtualenv: ../.venv
version: 0.3.0
