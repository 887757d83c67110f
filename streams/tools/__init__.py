"""What operators do to a whole store: verify, export, import and trim."""
