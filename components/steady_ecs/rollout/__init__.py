"""Changes a service, for `pulumi up` and the command alike."""
