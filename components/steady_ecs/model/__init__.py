"""What ECS and ECR hold, as plain values. Nothing here does I/O, and the policy pack uses it too."""
