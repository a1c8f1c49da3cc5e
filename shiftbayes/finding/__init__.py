"""Where the shifts are: one shift by integration, and any number by sampling."""
