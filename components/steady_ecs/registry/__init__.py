"""Looks images up in ECR and in any OCI registry."""
