"""What `pulumi up` wants of a service."""
