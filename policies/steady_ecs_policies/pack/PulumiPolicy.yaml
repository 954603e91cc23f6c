description: Refuses Amazon ECS deployments that can hang, change unseen or lose their image.
runtime: python
version: 0.3.0
