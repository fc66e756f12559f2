"""The Stumpery service."""
