"""Terminal output, rendered with rich."""
