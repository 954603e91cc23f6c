"""What a pipeline or an operator does to a service: one file for each verb."""
