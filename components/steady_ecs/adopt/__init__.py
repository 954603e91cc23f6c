"""Turns running services and task definition files into arguments of the components."""
