"""Making the outside calls that machines ask for: `runner` decides when, and `sender` how."""
